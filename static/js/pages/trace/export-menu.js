/**
 * The figures of a trace: its coloured text, and the panels of its open view.
 *
 * @import { Viewer } from "heatmap/pages/trace/viewer.js"
 */
import { startFigureMenu } from "heatmap/components/figure-menu.js";
import { textLines } from "heatmap/lib/prompt-lines.js";

/** @param {Viewer} viewer */
export function startExportMenu({ trace, mode, figures, textSnapshot }) {
  function text() {
    const { title, tokens, window } = trace;
    const part = window ? `, tokens ${window.start} to ${window.end - 1} of ${window.count}` : "";
    return tokens.length ? [{ title: title + part, pictures: [textSnapshot()], scale: mode().scale }] : [];
  }

  startFigureMenu({
    figures: { text, view: figures },
    sheet: (kind) => ({
      name: `${[...trace.title].slice(0, 40).join("")} ${kind}`,
      prompts: textLines(trace),
      captions: [trace.caption],
    }),
  });
}
