/**
 * Each variant's confusion matrix. A picked cell offers its rows.
 *
 * @import { Patch } from "heatmap/lib/selection.js"
 * @import { Context, Panel } from "heatmap/pages/study/types.js"
 */
import { createGrid } from "heatmap/components/grid.js";
import { titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { clamp, counted, whole } from "heatmap/lib/numbers.js";
import { divergingScale } from "heatmap/lib/scales.js";
import { printable } from "heatmap/lib/tokens.js";
import { heading } from "heatmap/pages/study/scores.js";

// Of the cases that expect a label: blue on the diagonal, and orange off it.
const SHARES = divergingScale("Share of the row", [0, 0.2, 0.5, 0.8]);
const CHARACTER_WIDTH = 6.6;

/**
 * @param {Context} context
 * @param {(filters: Patch) => void} showRows
 * @returns {Panel}
 */
export function createConfusion({ study }, showRows) {
  const names = study.labels.map(([name]) => name);
  const labelWidth = Math.max(...names.map((name) => name.length)) * CHARACTER_WIDTH + 16;
  const opener = html(
    "button",
    { type: "button", class: "button is-small", hidden: true },
    "Show these rows",
  );

  /** @param {number} variant */
  function matrix(variant) {
    const summary = () => study.summary.variants[variant];
    /** @param {string} name */
    const total = (name) => Object.values(summary().confusion[name] ?? {}).reduce((a, b) => a + b, 0);
    const expected = () => names.filter(total);
    /** @param {number} row @param {number} column */
    const count = (row, column) => summary().confusion[expected()[row]][names[column]];
    const grid = createGrid({
      label: `Confusion matrix of ${summary().name}`,
      onPick({ row, column }) {
        for (const other of matrices) if (other.grid !== grid) other.grid.select({});
        opener.hidden = !count(row, column);
        opener.onclick = () => showRows({ variant, expected: expected()[row], predicted: names[column] });
      },
    });
    function draw() {
      const rows = expected();
      grid.draw({
        rows: rows.length,
        columns: names.length,
        cellWidth: 60,
        maxCellWidth: clamp(labelWidth, 76, 120),
        cellHeight: names.length > 3 ? 26 : 44,
        rowLabelWidth: clamp(labelWidth, 62, 120),
        corner: "expected",
        rowLabel: (row) => printable(rows[row]),
        columnLabel: (column) => printable(names[column]),
        columnCaption: () => "chose",
        cell(row, column) {
          const share = count(row, column) / total(rows[row]);
          const swatch = share ? SHARES.swatch(rows[row] === names[column] ? share : -share) : "diff-4";
          return { swatch, text: whole(count(row, column)) };
        },
        describe: (row, column) =>
          printable(
            `“${names[column]}” in ${whole(count(row, column))} of the ${counted(total(rows[row]), "case")} where “${rows[row]}” is right`,
          ),
      });
    }
    const name = () => html("bdi", { class: "variant-name" }, printable(summary().name));
    return { grid, draw, name };
  }

  const matrices = study.summary.variants.map((_, variant) => matrix(variant));
  const shown = matrices.map(({ name, grid }) => html("div", {}, name(), grid.element));
  const element = html(
    "section",
    { class: "panel" },
    titled(
      heading("Confusion matrix", "of what the model chose for each right answer"),
      html("div", { class: names.length > 3 ? "stack" : "matrices" }, shown),
      html("p", {}, opener),
    ),
  );
  return {
    element,
    update() {
      element.hidden = !study.summary.variants.some(({ scored }) => scored);
      for (const { draw } of matrices) draw();
    },
    figures() {
      const copies = matrices.map(({ name, grid }) =>
        html("div", { class: "stack is-tight" }, name(), grid.snapshot()),
      );
      const title = "Confusion matrix: cases by the label expected, and the label chosen";
      return element.hidden ? [] : [{ title, pictures: [html("div", { class: "figure-row" }, copies)] }];
    },
  };
}
