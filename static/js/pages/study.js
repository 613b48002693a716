import { startDialogs } from "heatmap/components/dialogs.js";
import { find, pageData } from "heatmap/lib/dom.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { Selection } from "heatmap/lib/selection.js";
import { apiSource } from "heatmap/pages/study/sources.js";
import { startExportMenu, startViewer } from "heatmap/pages/study/viewer.js";
import { offerToResume, watch } from "heatmap/pages/study/watch.js";

const study = pageData("study");
const api = `/api/studies/${study.id}/`;
const selection = new Selection();
const viewer = startViewer({ study, selection, source: apiSource(api, { isReadOnly: false }) });

watch(viewer, api);
offerToResume(api);
startExportMenu(viewer);
startDialogs({ title: study.title, api }, selection);
showLeftNotice(find("main"));
viewer.reveal();
