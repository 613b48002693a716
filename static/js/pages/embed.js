import { find, pageData } from "heatmap/lib/dom.js";
import { Selection } from "heatmap/lib/selection.js";
import { apiSource } from "heatmap/lib/sources.js";
import { startViewer } from "heatmap/pages/trace/viewer.js";
import { watchTrace } from "heatmap/pages/trace/watch.js";

const trace = pageData("trace");
const api = `/api/traces/${trace.id}/`;
const selection = new Selection({ keepsHistory: false });
const linkToPage = () => find("#open").setAttribute("href", `/t/${trace.id}/${selection.search}`);

watchTrace(startViewer(trace, apiSource(trace, { isReadOnly: true }), selection), api);
selection.subscribe(linkToPage);
linkToPage();
