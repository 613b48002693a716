/**
 * What the views of a stored probe share: it has a reading for each token and each probed layer.
 *
 * @import { ChartData } from "heatmap/components/chart.js"
 * @import { Cell } from "heatmap/components/grid-drawing.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Trace } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ first_token: number, layers: number[] }} Probe
 */

import { createChart } from "heatmap/components/chart.js";
import { createGrid } from "heatmap/components/grid.js";
import { layerHeight } from "heatmap/components/grid-drawing.js";
import { placeholder } from "heatmap/components/slot.js";
import { label, positionName, quoted } from "heatmap/lib/tokens.js";

/**
 * Where the selected layer is among those that were probed. The last stands in for any other.
 * @param {Selection} selection
 * @param {number[]} layers
 */
export function layerPlace(selection, layers) {
  return layers.indexOf(selection.choice("layer", layers, layers[layers.length - 1]));
}

/**
 * Why there is nothing to show for a token.
 * @param {number} index
 */
export function noReading(index) {
  return placeholder(
    index === 0
      ? "Nothing comes before the first token, so it has no prediction. Select a later one."
      : "The imported file holds no reading for this token. Select another.",
  );
}

/**
 * Such as “␣Mary” (step 0).
 * @param {Trace} trace
 * @param {number} index
 */
export function tokenName(trace, index) {
  return `${quoted(trace.tokens[index])} (${positionName(trace, index)})`;
}

/**
 * The label of the token that the model read as it predicted this one.
 * @param {Trace} trace
 * @param {number} index
 */
export function readLabel({ tokens }, index) {
  return index > 0 ? label(tokens[index - 1]) : "";
}

/**
 * Where a grid opens: in a conversation, at the answer and not at the template's markers before it.
 * @param {Trace} trace
 * @param {number} first The token of the first column.
 */
function answerColumn({ blocks, prompt_length }, first) {
  return blocks.length ? prompt_length - first : 0;
}

/**
 * A grid of layers by tokens, whose cursor is the selected layer and token.
 * @param {ViewContext} context
 * @param {Probe} probe
 * @param {{ name: string, readings: number, hasText: boolean }} options
 */
export function createLayerGrid(
  { trace, selection, token },
  { first_token, layers },
  { name, readings, hasText },
) {
  const grid = createGrid({
    label: name,
    onPick: ({ row, column }, how) => selection.set({ token: first_token + column, layer: layers[row] }, how),
  });
  grid.element.classList.add("is-tall");
  /** @param {number} column */
  function columnCaption(column) {
    const step = first_token + column - trace.prompt_length;
    return step < 0 ? "prompt" : `step ${step}`;
  }
  return {
    element: grid.element,
    snapshot: grid.snapshot,
    follow: () => grid.select({ row: layerPlace(selection, layers), column: token() - first_token }),
    /**
     * @param {(reading: number, place: number) => Cell} cell
     * @param {(reading: number, place: number) => string} describe
     */
    draw(cell, describe) {
      grid.draw({
        rows: layers.length,
        columns: readings,
        ...(hasText
          ? { cellWidth: 72, maxCellWidth: 120, columnCaption }
          : { cellWidth: 16, maxCellWidth: 64, turnsLabels: true }),
        cellHeight: layerHeight(layers.length),
        corner: "layer",
        rowLabel: (row) => String(layers[row]),
        columnLabel: (column) => label(trace.tokens[first_token + column]),
        opensAt: hasText ? answerColumn(trace, first_token) : 0,
        columnRead: (column) => readLabel(trace, first_token + column),
        cell: (row, column) => cell(column, row),
        describe: (row, column) =>
          `Layer ${layers[row]}, for ${tokenName(trace, first_token + column)}: ${describe(column, row)}`,
      });
    },
  };
}

/**
 * A chart over the layers, whose cursor is the selected layer.
 * @param {Selection} selection
 * @param {number[]} layers
 * @param {string} name
 * @param {number} [height]
 */
export function createLayerChart(selection, layers, name, height) {
  const chart = createChart({
    height,
    label: `${name}, by layer`,
    onPick: (place, how) => selection.set({ layer: layers[place] }, how),
  });
  return {
    element: chart.element,
    /** @param {Omit<ChartData, "xLabel">} data @param {number} [cursor] */
    draw(data, cursor = layerPlace(selection, layers)) {
      chart.draw({
        xLabel: (place) => String(layers[place]),
        xName: "Layer",
        ...data,
      });
      chart.select(cursor);
    },
  };
}
