/**
 * The figures of a trace: its coloured text, and its open view.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { ColourMode } from "heatmap/lib/scales.js"
 * @import { Trace } from "heatmap/lib/types.js"
 */
import { downloadFigure } from "heatmap/components/figure.js";
import { createTokenText } from "heatmap/components/token-text.js";
import { hottestSwatch } from "heatmap/lib/scales.js";

/**
 * @param {object} request
 * @param {"text" | "view"} request.subject
 * @param {"svg" | "png"} request.format
 * @param {Trace} request.trace
 * @param {ColourMode} request.mode
 * @param {Figure | null} request.figure The open view's.
 */
export function saveFigure({ subject, format, trace, mode, figure }) {
  const shown = subject === "text" ? textFigure(trace, mode) : figure;
  const kind = subject === "text" ? "text" : figure?.title.split(/[.:,]| of | while /)[0];
  const name = `${[...trace.title].slice(0, 40).join("")} ${kind}`;
  return downloadFigure(shown, { name, captions: [trace.caption], format });
}

/**
 * @param {Trace} trace
 * @param {ColourMode} mode
 * @returns {Figure | null}
 */
function textFigure({ title, tokens, prompt_length, window }, mode) {
  if (!tokens.length) return null;
  const text = createTokenText({ label: title, onPick() {} });
  text.draw(tokens, prompt_length, ({ first, last }) => hottestSwatch(mode, tokens.slice(first, last + 1)));
  const part = window ? `, tokens ${window.start} to ${window.end - 1} of ${window.count}` : "";
  return { title: title + part, pictures: [text.element], scale: mode.scale };
}
