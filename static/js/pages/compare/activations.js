/**
 * The activation diff, which the worker computes on demand, as a heatmap of layers by steps.
 *
 * @import { Compared, CompareView } from "heatmap/pages/compare/pairs.js"
 * @typedef {{ index: number, delta: number }} Neuron
 * @typedef {{ layer: number, submodule: string, l2: number, cosine: number, top_changed_neurons: Neuron[] }} Delta
 * @typedef {{ steps: { delta: Delta[] }[] }} Diff
 */
import { createActivationPickers, submoduleName } from "heatmap/components/activation-pickers.js";
import { toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { createSlot, placeholder } from "heatmap/components/slot.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { get } from "heatmap/lib/http.js";
import { decimal, signed } from "heatmap/lib/numbers.js";
import { sizeScale, steppedScale, TONES } from "heatmap/lib/scales.js";
import { createPairGrid } from "heatmap/pages/compare/layer-grid.js";

const STATISTICS = { l2: { name: "L2 distance" }, cosine: { name: "Cosine" } };
const COSINE = steppedScale("Cosine", TONES, [0.999, 0.99, 0.97, 0.9, 0.75, 0.5, 0], String);
// Replaying texts of different lengths moves a vector by this much through rounding alone.
const ROUNDING = 0.001;

/**
 * @param {Compared} compared
 * @param {AbortSignal} closed
 * @returns {CompareView}
 */
export function activationsView(compared, closed) {
  const { traces, comparison } = compared;
  const reason = comparison.activations_unavailable;
  if (reason) return { element: placeholder(reason), update() {}, figure: () => null };
  const url = `/api/compare/activations.json?a=${traces.a.id}&b=${traces.b.id}`;
  const slot = createSlot(closed);
  /** @type {CompareView | undefined} */
  let view;
  slot.load(async (waiting) => {
    view = diffView(compared, await get(url, waiting), url);
    view.update();
    return view.element;
  });
  return { element: slot.element, update: () => view?.update(), figure: () => view?.figure() ?? null };
}

/**
 * @param {Compared} compared
 * @param {Diff} diff
 * @param {string} url
 * @returns {CompareView}
 */
function diffView(compared, diff, url) {
  const { comparison, pairs, selection } = compared;
  const columns = pairs.filter(({ step, isSame }) => step && (isSame || comparison.mode === "position"));
  const shown = diff.steps.slice(compared.diffStart, compared.diffStart + columns.length);
  const layers = [...new Set(diff.steps[0].delta.map(({ layer }) => layer))];
  const grid = createPairGrid(compared, { name: "Activation differences", layers, columns });
  const pickers = createActivationPickers(selection, STATISTICS);
  const download = html(
    "a",
    { class: "button", href: url, download: "activation-diff.json" },
    "Download the diff",
  );
  const [key, neurons] = [html("div"), html("div")];

  return {
    element: html(
      "div",
      { class: "stack" },
      toolbar([...pickers.elements, download], key),
      html("div", { class: "beside" }, grid.element, neurons),
    ),
    update() {
      const { submodule, statistic } = pickers.chosen();
      const deltas = shown.map(({ delta }) => delta.filter((one) => one.submodule === submodule));
      const distances = deltas.flatMap((column) => column.map(({ l2 }) => l2)).filter((l2) => l2 > ROUNDING);
      const scale = statistic === "cosine" ? COSINE : sizeScale("L2 distance", distances);
      const isSame = !distances.length;
      pickers.update();
      setChildren(
        key,
        isSame ? html("p", {}, "No difference: these vectors are the same in A and B.") : legend(scale),
      );
      grid.draw(
        (place, column) => ({ swatch: scale.swatch(deltas[column][place][statistic]) }),
        (place, column) =>
          `L2 ${decimal(deltas[column][place].l2)}, cosine ${decimal(deltas[column][place].cosine, 4)}`,
      );
      const { row, column } = grid.cursor();
      setChildren(neurons, changedNeurons(deltas[column]?.[row]));
    },
    figure: () => ({
      title: `Activation diff. ${submoduleName(pickers.chosen().submodule)}`,
      pictures: [key, grid.snapshot()],
    }),
  };
}

/** @param {Delta | undefined} delta */
function changedNeurons(delta) {
  if (!delta)
    return html(
      "p",
      { class: "hint" },
      "This token is not compared here. Choose a cell to see what changed most in it.",
    );
  if (delta.l2 <= ROUNDING)
    return html("p", { class: "hint" }, `At layer ${delta.layer}, the two vectors are the same.`);
  const largest = Math.max(...delta.top_changed_neurons.map((neuron) => Math.abs(neuron.delta)));
  // The file holds A − B, and this page B − A throughout.
  const rows = delta.top_changed_neurons.map((neuron) => [
    String(neuron.index),
    [signed(-neuron.delta), bar(-neuron.delta / largest, { isSigned: true })],
  ]);
  return titled(`Most changed dimensions of layer ${delta.layer}`, table(["Dimension", "Change"], rows));
}
