import { find, pageData } from "heatmap/lib/dom.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { Selection } from "heatmap/lib/selection.js";
import { apiSource } from "heatmap/lib/sources.js";
import { startTraceDialogs } from "heatmap/pages/trace/dialogs.js";
import { startExportMenu } from "heatmap/pages/trace/export-menu.js";
import { startSamples } from "heatmap/pages/trace/samples.js";
import { startViewer } from "heatmap/pages/trace/viewer.js";
import { watch } from "heatmap/pages/trace/watch.js";

const trace = pageData("trace");
const api = `/api/traces/${trace.id}/`;
const selection = new Selection();
const viewer = startViewer(trace, apiSource(trace, { isReadOnly: false }), selection);

watch(viewer, api);
startExportMenu(viewer);
startTraceDialogs(trace, selection, api);
startSamples();
showLeftNotice(find("main"));
