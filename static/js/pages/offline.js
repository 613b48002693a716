import { pageData } from "heatmap/lib/dom.js";
import { Selection } from "heatmap/lib/selection.js";
import { inlineSource } from "heatmap/lib/sources.js";
import { startExportMenu, startViewer } from "heatmap/pages/trace/viewer.js";

const { later_tokens, parts, answers } = pageData("inlined");
const opening = pageData("trace");
const trace = { ...opening, tokens: opening.tokens.concat(later_tokens), window: null };

startExportMenu(startViewer(trace, inlineSource(parts, answers), new Selection()));
