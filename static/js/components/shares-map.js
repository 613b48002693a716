/**
 * Each head's and MLP's share in a lead, as a grid's data and two tables.
 *
 * @import { GridData } from "heatmap/components/grid-drawing.js"
 * @typedef {{ total: number, embedding: number, heads: number[][], mlps: number[], rest: number,
 *   mixers?: Record<number, number>, edits?: number }} Shares
 */
import { layerHeight, strongestPlace } from "heatmap/components/grid-drawing.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { decimal, signed } from "heatmap/lib/numbers.js";
import { roundDivergingScale } from "heatmap/lib/scales.js";

const LISTED = 6;

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * After the heads' columns comes the MLP's, and in a hybrid model then what a layer has in place of attention.
 * @param {Shares} shares
 * @param {string} title The scale's.
 * @param {Record<number, string>} kinds What each layer without attention has instead.
 * @param {(layer: number, column: number) => { isMarked?: boolean, isStruck?: boolean }} [marks]
 */
export function sharesMap(shares, title, kinds, marks = () => ({})) {
  const { heads, mlps, mixers } = shares;
  const headCount = heads[0].length;
  const lastColumns = Object.keys(kinds).length ? ["MLP", "Mixer"] : ["MLP"];
  const rows = heads.map((values, layer) => [
    ...values.map((value) => (kinds[layer] ? null : value)),
    mlps[layer],
    mixers?.[layer] ?? null,
  ]);
  const scale = roundDivergingScale(title, Math.max(...rows.flat().map((value) => Math.abs(value ?? 0))));

  /** @type {(layer: number, column: number) => string} */
  function nameAt(layer, column) {
    if (column === headCount) return `MLP ${layer}`;
    if (column < headCount && !kinds[layer]) return `Head ${layer}.${column}`;
    return `Layer ${layer}, ${kinds[layer] ?? "attention"}`;
  }

  const parts = rows
    .flatMap((values, layer) =>
      values.flatMap((value, column) => (value === null ? [] : { name: nameAt(layer, column), value })),
    )
    .sort((a, b) => Math.abs(b.value) - Math.abs(a.value));

  function strongest() {
    const listed = parts.slice(0, LISTED);
    const largest = Math.abs(listed[0].value);
    const lines = listed.map(({ name, value }) => [
      name,
      [signed(value), bar(value / largest, { isSigned: true })],
    ]);
    return titled("The largest shares", table(["Part", "Share"], lines));
  }

  /** @type {GridData} */
  const data = {
    strongest: strongestPlace(rows),
    rows: rows.length,
    columns: headCount + lastColumns.length,
    cellWidth: 40,
    maxCellWidth: 88,
    cellHeight: layerHeight(rows.length),
    corner: "layer",
    rowLabel: String,
    columnLabel: (column) => (column < headCount ? `H${column}` : lastColumns[column - headCount]),
    cell(row, column) {
      const value = rows[row][column];
      if (value === null) return { swatch: scale.swatch(null) };
      const text = decimal(value, Math.abs(value) < 10 ? 2 : Math.abs(value) < 100 ? 1 : 0);
      return { swatch: scale.swatch(value), text, ...marks(row, column) };
    },
    describe(row, column) {
      const value = rows[row][column];
      if (value === null) return `${nameAt(row, column)}: it has no such part`;
      return `${nameAt(row, column)}: ${signed(value)}${marks(row, column).isStruck ? ", switched off in this trace" : ""}`;
    },
  };
  return {
    data,
    scale,
    tables: [totals(shares), strongest()],
    mostFor: parts.find(({ value }) => value > 0)?.name,
    mostAgainst: parts.find(({ value }) => value < 0)?.name,
  };
}

/** @param {Shares} shares */
function totals({ total, embedding, heads, mlps, rest, mixers, edits }) {
  const rows = [
    ["Embedding", signed(embedding)],
    ["All heads", signed(sum(heads.flat()))],
    ...(mixers ? [["All mixers", signed(sum(Object.values(mixers)))]] : []),
    ["All MLPs", signed(sum(mlps))],
    ...(edits === undefined ? [] : [["The edits", signed(edits)]]),
    ["Biases", signed(rest)],
    [html("b", {}, "Total"), html("b", {}, signed(total))],
  ];
  return titled("How it adds up", table(["Source", "Share"], rows));
}
