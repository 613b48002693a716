/**
 * The two logit lenses: their difference at every step, and both curves of the selected pair.
 *
 * @import { Lens } from "heatmap/lib/types.js"
 * @import { Compared, CompareView } from "heatmap/pages/compare/pairs.js"
 */
import { legend } from "heatmap/components/legend.js";
import { createSlot, placeholder } from "heatmap/components/slot.js";
import { html } from "heatmap/lib/dom.js";
import { brief, signed } from "heatmap/lib/numbers.js";
import { divergingScale } from "heatmap/lib/scales.js";
import { fit, label } from "heatmap/lib/tokens.js";
import { createPairGrid } from "heatmap/pages/compare/layer-grid.js";
import { LETTERS, tokensOf } from "heatmap/pages/compare/pairs.js";
import { createLayerChart } from "heatmap/pages/trace/readings.js";

const SCALE = divergingScale("Change from A to B, in percentage points", [0.01, 0.05, 0.2, 0.5], (edge) =>
  brief(edge * 100),
);

/**
 * @param {Compared} compared
 * @param {AbortSignal} closed
 * @returns {CompareView}
 */
export function lensView(compared, closed) {
  const { traces, names, sources, comparison, pairs, selection, selected } = compared;
  const lacking = LETTERS.filter((letter) => !traces[letter].parts.includes("lens"));
  if (!comparison.lens_layers.length) {
    const cause = lacking.length
      ? `${lacking.map((letter) => letter.toUpperCase()).join(" and ")} ${lacking.length > 1 ? "have" : "has"} no logit lens, which is the reading of each layer.`
      : "A and B were read at different layers.";
    return { element: placeholder(`There is nothing to compare: ${cause}`), update() {}, figure: () => null };
  }

  const columns = pairs.filter(({ step }) => step);
  const grid = createPairGrid(compared, {
    name: "Lens differences",
    layers: comparison.lens_layers,
    columns,
  });
  /** @param {number} place @param {number} column */
  const change = (place, column) => columns[column].step?.lens_difference?.[place] ?? null;
  const finding = html("p");
  const slot = createSlot(closed);
  /** @type {ReturnType<typeof createLayerChart> | undefined} */
  let chart;

  /** @param {Lens[]} lenses */
  function curves(lenses) {
    const pair = selected();
    const layers = [...new Set(lenses.flatMap((lens) => lens.layers))].sort((a, b) => a - b);
    const series = tokensOf(traces, pair).map((token, side) => {
      const lens = lenses[side];
      const probs = lens.selected_prob[(pair[LETTERS[side]] ?? -1) - lens.first_token];
      return {
        label: `${LETTERS[side].toUpperCase()} ${token ? fit(label(token), 10) : ""}`,
        values: layers.map((layer) => probs?.[lens.layers.indexOf(layer)] ?? null),
      };
    });
    chart ??= createLayerChart(selection, layers, "Probability");
    chart.draw(
      { title: "By layer", series, isShare: true },
      layers.indexOf(selection.choice("layer", layers, comparison.lens_layers.at(-1))),
    );
    return chart.element;
  }

  const detail = html("div", { class: "stack is-tight" }, slot.element, finding);
  return {
    element: html(
      "div",
      { class: "stack" },
      legend(SCALE),
      html("div", { class: "beside" }, grid.element, detail),
    ),
    update() {
      grid.draw(
        (place, column) => ({ swatch: SCALE.swatch(change(place, column)) }),
        (place, column) => {
          const value = change(place, column);
          return value === null ? "unknown" : `${signed(value * 100, 1)} points`;
        },
      );
      const { step } = selected();
      /** @param {number | null} layer */
      const lead = (layer) =>
        layer === null ? "is never the top choice" : `first becomes the top choice at layer ${layer}`;
      finding.textContent = step?.lens_difference
        ? `The token ${lead(step.first_leads_a)} ${names.a.where}. It ${lead(step.first_leads_b)} ${names.b.where}.`
        : "";
      slot.load(async () => curves(await Promise.all(LETTERS.map((letter) => sources[letter].part("lens")))));
    },
    figure: () => ({
      title: "Logit lens, B against A",
      pictures: [html("div", { class: "figure-row" }, grid.snapshot(), detail.cloneNode(true))],
      scale: SCALE,
    }),
  };
}
