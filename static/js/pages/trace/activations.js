/**
 * The Activations view: one statistic of one submodule by layer and token, and the top dimensions.
 *
 * @import { Activations } from "heatmap/lib/types.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {"l2_norm" | "mean_abs" | "sparsity"} Statistic
 */
import { createActivationPickers, submoduleName } from "heatmap/components/activation-pickers.js";
import { toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { createSlot } from "heatmap/components/slot.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { decimal, percent, signed } from "heatmap/lib/numbers.js";
import { shareScale, sizeScale } from "heatmap/lib/scales.js";
import {
  createLayerChart,
  createLayerGrid,
  layerPlace,
  noReading,
  tokenName,
} from "heatmap/pages/trace/readings.js";

/** @type {Record<Statistic, { name: string, format: (value: number) => string }>} */
const STATISTICS = {
  l2_norm: { name: "L2 norm", format: decimal },
  mean_abs: { name: "Mean size", format: decimal },
  sparsity: { name: "Sparsity", format: percent },
};
const KEYS = /** @type {Statistic[]} */ (Object.keys(STATISTICS));

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { selection, token } = context;
  const { activations } = context.parts;
  const { submodules, layers, first_token } = activations;
  const pickers = createActivationPickers(selection, STATISTICS, submodules);
  const key = html("div");
  const grid = createLayerGrid(context, activations, {
    name: "Activations by layer and token",
    readings: activations.l2_norm.length,
    hasText: false,
  });
  const chart = createLayerChart(selection, layers, "The selected token");
  const [numbers, dimensions] = [html("div"), html("div")];
  const panels = html(
    "div",
    { class: "beside" },
    html("div", { class: "stack is-tight" }, chart.element, numbers),
    dimensions,
  );
  const detail = createSlot();

  function chosen() {
    const { submodule, statistic } = pickers.chosen();
    return { submodule, statistic, at: submodules.indexOf(submodule), ...STATISTICS[statistic] };
  }

  function drawGrid() {
    const { statistic, at, name, format } = chosen();
    const values = activations[statistic];
    const typical = first_token === 1 && values.length > 1 ? values.slice(1) : values;
    const scale =
      statistic === "sparsity"
        ? shareScale(name)
        : sizeScale(
            name,
            typical.flatMap((reading) => reading.map((layer) => layer[at])),
          );
    pickers.update();
    setChildren(key, legend(scale));
    grid.draw(
      (reading, place) => ({ swatch: scale.swatch(values[reading][place][at]) }),
      (reading, place) => `${name} ${format(values[reading][place][at])}`,
    );
  }

  return {
    element: html("div", { class: "stack" }, toolbar(pickers.elements, key), grid.element, detail.element),
    update(changed) {
      if (!changed || changed.has("submodule") || changed.has("statistic")) drawGrid();
      grid.follow();
      const { statistic, at, name } = chosen();
      const [reading, place] = [token() - first_token, layerPlace(selection, layers)];
      const values = activations[statistic][reading]?.map((layer) => layer[at]);
      detail.show(values ? panels : noReading(token()));
      if (!values) return;
      chart.draw({
        title: `${name}, by layer`,
        series: [{ label: name, values }],
        isShare: statistic === "sparsity",
      });
      setChildren(numbers, statisticsOf(activations, reading, place));
      setChildren(dimensions, dimensionsOf(activations, reading, place, at));
    },
    figures() {
      const title = `Activations. ${submoduleName(chosen().submodule)}: ${chosen().name}`;
      const at = `${title}, while predicting ${tokenName(context.trace, token())}`;
      return [
        { name: "Every token", title, pictures: [key, grid.snapshot()] },
        panels.isConnected ? { name: "The selected token", title: at, pictures: [panels] } : null,
      ];
    },
  };
}

/**
 * @param {Activations} activations
 * @param {number} reading
 * @param {number} place
 */
function statisticsOf(activations, reading, place) {
  const rows = activations.submodules.map((submodule, at) => [
    submodule,
    ...KEYS.map((key) => STATISTICS[key].format(activations[key][reading][place][at])),
  ]);
  const heads = [`In layer ${activations.layers[place]}`, ...KEYS.map((key) => STATISTICS[key].name)];
  return table(heads, rows);
}

/**
 * @param {Activations} activations
 * @param {number} reading
 * @param {number} place
 * @param {number} at The submodule's place.
 */
function dimensionsOf({ top_indices, top_values, submodules }, reading, place, at) {
  const values = top_values[reading][place][at];
  const largest = Math.max(...values.map(Math.abs));
  const rows = top_indices[reading][place][at].map((dimension, order) => [
    String(dimension),
    [signed(values[order]), bar(values[order] / largest, { isSigned: true })],
  ]);
  return titled(`Top dimensions of ${submodules[at]}`, table(["Dimension", "Value"], rows));
}
