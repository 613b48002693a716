import { find } from "heatmap/lib/dom.js";
import { sendOnce } from "heatmap/lib/http.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { Selection } from "heatmap/lib/selection.js";
import { refreshWhile } from "heatmap/lib/watch.js";
import { startDialogs } from "heatmap/pages/dialogs.js";
import { startPromptBox } from "heatmap/pages/prompt-box.js";

const filters = /** @type {HTMLFormElement} */ (find("#filters"));

startPromptBox();
filters.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) filters.requestSubmit();
});
startDialogs({ title: "Gallery", api: "" }, new Selection(), {
  "new-collection-form": async (_, values) =>
    location.assign((await sendOnce("/api/collections/", values)).url),
});
showLeftNotice(find("#traces"));
refreshWhile("#examples-coming, [data-unfinished]");
