/**
 * A grid of layers by aligned steps, whose cursor is the selected layer and pair.
 *
 * @import { Cell } from "heatmap/components/grid-drawing.js"
 * @import { Compared, Pair } from "heatmap/pages/compare/pairs.js"
 */

import { createGrid } from "heatmap/components/grid.js";
import { layerHeight } from "heatmap/components/grid-drawing.js";
import { label } from "heatmap/lib/tokens.js";
import { LETTERS, placeName, tokensOf } from "heatmap/pages/compare/pairs.js";
import { layerPlace, readLabel } from "heatmap/pages/trace/readings.js";

/**
 * @param {Compared} compared
 * @param {{ name: string, layers: number[], columns: Pair[] }} shape
 */
export function createPairGrid({ traces, selection, selected, select }, { name, layers, columns }) {
  const grid = createGrid({
    label: name,
    onPick: ({ row, column }, how) => select(columns[column], how, layers[row]),
  });
  grid.element.classList.add("is-tall");
  /** @param {number} column */
  const labels = (column) => new Set(tokensOf(traces, columns[column]).map((token) => token && label(token)));
  /** A's, marked where B read another. @param {number} column */
  function columnRead(column) {
    const read = LETTERS.flatMap((letter) => {
      const index = columns[column][letter];
      return index === null ? [] : readLabel(traces[letter], index);
    });
    return `${new Set(read).size > 1 ? "≠" : ""}${read[0]}`;
  }
  const cursor = () => ({ row: layerPlace(selection, layers), column: columns.indexOf(selected()) });
  return {
    element: grid.element,
    snapshot: grid.snapshot,
    cursor,
    /**
     * @param {(place: number, column: number) => Cell} cell
     * @param {(place: number, column: number) => string} describe
     */
    draw(cell, describe) {
      grid.draw({
        rows: layers.length,
        columns: columns.length,
        cellWidth: 16,
        maxCellWidth: 64,
        cellHeight: layerHeight(layers.length),
        turnsLabels: true,
        corner: "layer",
        rowLabel: (row) => String(layers[row]),
        columnLabel: (column) => `${columns[column].isSame ? "" : "≠"}${[...labels(column)][0]}`,
        columnRead,
        cell,
        describe: (row, column) =>
          `Layer ${layers[row]}, “${[...labels(column)].join("” and “")}” at ${placeName(traces, columns[column])}: ${describe(row, column)}`,
      });
      grid.select(cursor());
    },
  };
}
