/** A collection's page: live items, Present, contributions as they arrive, and the owner's tools. */

import { showQrCode } from "heatmap/components/qr-code.js";
import { find, pageData } from "heatmap/lib/dom.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { Selection } from "heatmap/lib/selection.js";
import { refreshWhile } from "heatmap/lib/watch.js";
import { startEditing } from "heatmap/pages/collection/editing.js";
import { startPresenting } from "heatmap/pages/collection/present.js";
import { startStages } from "heatmap/pages/collection/stage.js";
import { openLinkedDialog, startDialogs } from "heatmap/pages/dialogs.js";

// A class answers within a minute or two, and the teacher is watching.
const ARRIVALS_POLL_MS = 2000;

const { title, api, is_owner, exercise } = pageData("collection");
const selection = new Selection();
const invitation = document.getElementById("invitation");

startDialogs({ title, api }, selection, is_owner ? startEditing(api, exercise) : {});
openLinkedDialog("#invite", document.querySelector("[data-opens=invite]"));
startStages();
startPresenting(selection);
showLeftNotice(find("main"));
if (invitation) showQrCode(find("#invitation-code"), String(invitation.dataset.path));
refreshWhile("#invitation, #contributions [data-unfinished]", invitation ? ARRIVALS_POLL_MS : undefined);
