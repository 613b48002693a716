import { pageData } from "heatmap/lib/dom.js";
import { Selection } from "heatmap/lib/selection.js";
import { inlineSource } from "heatmap/pages/study/sources.js";
import { startExportMenu, startViewer } from "heatmap/pages/study/viewer.js";

const source = inlineSource(pageData("inlined"));

startExportMenu(startViewer({ study: pageData("study"), source, selection: new Selection() }));
