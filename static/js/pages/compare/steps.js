/**
 * The aligned tokens in two rows, over a row of differences for each measure.
 *
 * @import { Compared, CompareView } from "heatmap/pages/compare/pairs.js"
 */
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { html } from "heatmap/lib/dom.js";
import { label } from "heatmap/lib/tokens.js";
import {
  difference,
  isFragment,
  MEASURES,
  placeName,
  spelledDifference,
  tokensOf,
} from "heatmap/pages/compare/pairs.js";
import { factor } from "heatmap/pages/compare/sentences.js";

const ROWS = ["A", "B", ...Object.values(MEASURES).map(({ short }) => short)];

/**
 * @param {Compared} compared
 * @returns {CompareView}
 */
export function stepsView({ traces, pairs, selected, select }) {
  const measures = Object.values(MEASURES);
  const grid = createGrid({
    label: "Aligned steps",
    onPick: ({ column }, how) => select(pairs[column], how),
  });
  /** @param {number} column */
  function labels(column) {
    const { span } = pairs[column];
    const stretch = span && isFragment(pairs[column]) && { token: span.text };
    return tokensOf(traces, pairs[column]).map((token) => (token ? label(stretch || token) : ""));
  }
  grid.draw({
    rows: ROWS.length,
    columns: pairs.length,
    cellWidth: 72,
    maxCellWidth: 120,
    cellHeight: 28,
    rowLabelWidth: 88,
    rowLabel: (row) => ROWS[row],
    columnLabel: (column) => {
      const step = (pairs[column].a ?? 0) - traces.a.prompt_length;
      return step < 0 ? "prompt" : `step ${step}`;
    },
    cell(row, column) {
      if (row < 2) return { swatch: "unknown", text: labels(column)[row], isMarked: !pairs[column].isSame };
      const measure = measures[row - 2];
      const value = difference(traces, pairs[column], measure);
      const text =
        measure === MEASURES.logprob && value !== null
          ? factor(value)
          : spelledDifference(traces, pairs[column], measure, Math.min(2, measure.digits));
      return { swatch: measure.scale.swatch(value), text };
    },
    describe(_, column) {
      const [a, b] = labels(column);
      const changes = measures.map(
        (measure) => `${measure.name.toLowerCase()} ${spelledDifference(traces, pairs[column], measure)}`,
      );
      return `At ${placeName(traces, pairs[column])}, ${a} in A and ${b} in B: ${changes.join(", ")}`;
    },
  });
  const legends = html(
    "div",
    { class: "split is-dense" },
    measures.map(({ scale, ends }) => legend(scale, ends)),
  );
  return {
    element: html("div", { class: "stack" }, grid.element, legends),
    update: () => grid.select({ row: grid.cursor().row, column: pairs.indexOf(selected()) }),
    figure: () => ({
      title: "Aligned steps, with the change from A to B. Tokens that differ are ringed",
      pictures: [grid.snapshot(), legends],
    }),
  };
}
