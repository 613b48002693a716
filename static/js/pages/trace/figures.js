/**
 * The figures of a trace: its coloured text, and its open view.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { ColourMode } from "heatmap/lib/scales.js"
 * @import { Trace } from "heatmap/lib/types.js"
 */
import { downloadFigure } from "heatmap/components/figure.js";

/**
 * @param {object} request
 * @param {"text" | "view"} request.subject
 * @param {"svg" | "png"} request.format
 * @param {Trace} request.trace
 * @param {Element} request.text
 * @param {ColourMode} request.mode
 * @param {Figure | null} request.figure The open view's.
 */
export function saveFigure({ subject, format, trace, text, mode, figure }) {
  const shown = subject === "text" ? textFigure(trace, text, mode) : figure;
  const kind = subject === "text" ? "text" : figure?.title.split(/[.:,]| of | while /)[0];
  const name = `${[...trace.title].slice(0, 40).join("")} ${kind}`;
  return downloadFigure(shown, { name, captions: [trace.caption], format });
}

/**
 * @param {Trace} trace
 * @param {Element} text
 * @param {ColourMode} mode
 * @returns {Figure | null}
 */
function textFigure({ title, tokens, window }, text, mode) {
  if (!tokens.length) return null;
  const part = window ? `, tokens ${window.start} to ${window.end - 1} of ${window.count}` : "";
  return { title: title + part, pictures: [text], scale: mode.scale };
}
