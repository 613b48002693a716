/**
 * Which views a trace has a tab for.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Source } from "heatmap/lib/sources.js"
 * @import { Trace } from "heatmap/lib/types.js"
 * @import { ViewEntry } from "heatmap/pages/trace/views.js"
 */
import { canRunModel } from "heatmap/lib/pins.js";
import { LOOK_INSIDE, VIEWS } from "heatmap/pages/trace/views.js";

/**
 * A view that the trace cannot have is hidden. A link to one opens "Look inside", or else says why not.
 * @param {ViewEntry} entry
 * @param {{ trace: Trace, selection: Selection, source: Source }} page
 * @param {(entry: ViewEntry) => boolean} isBarred Whether the trace can never show it.
 */
export function isOffered(entry, { trace, selection, source }, isBarred) {
  const canLookInside = document.querySelector("#look-inside template") !== null;
  if (entry === LOOK_INSIDE) return canLookInside;
  if (entry === VIEWS[0]) return true;
  if (entry.needsModel && !canRunModel(trace)) return false;
  if (entry.suits?.(trace) === false && selection.text("view") !== entry.id) return false;
  if (entry.worksWith?.(source, selection) === false) return false;
  const route = entry.needs && !trace.parts.includes(entry.needs) ? `parts/${entry.needs}` : entry.route;
  const isLacking = isBarred(entry) || (route !== undefined && !source.canAnswer(route));
  return !isLacking || (!canLookInside && selection.text("view") === entry.id);
}
