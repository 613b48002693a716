/** @import { Viewer } from "heatmap/pages/trace/viewer.js" */
import { startFigureMenu } from "heatmap/components/figure-menu.js";

/** @param {Viewer} viewer */
export function startExportMenu({ trace, mode, figure, textSnapshot }) {
  startFigureMenu(async (subject, format) => {
    const { saveFigure } = await import("heatmap/pages/trace/figures.js");
    await saveFigure({ subject, format, trace, text: textSnapshot(), mode: mode(), figure: figure() });
  });
}
