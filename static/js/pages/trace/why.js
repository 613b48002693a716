/**
 * The Why-this-token view: each head's and MLP's share in the token's lead. Picking one switches it off.
 *
 * @import { Part } from "heatmap/pages/trace/why/ablation.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ total: number, embedding: number, heads: number[][], mlps: number[], rest: number,
 *   mixers?: Record<number, number> }} Shares
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { decimal, signed } from "heatmap/lib/numbers.js";
import { divergingScale } from "heatmap/lib/scales.js";
import { fit, quoted } from "heatmap/lib/tokens.js";
import { layerHeight, noReading, tokenName } from "heatmap/pages/trace/readings.js";
import { createAblator, partName } from "heatmap/pages/trace/why/ablation.js";
import { createAlternative } from "heatmap/pages/trace/why/alternative.js";

const LISTED = 6;
const ROUND_SIZES = [0.01, 0.1, 1, 10, 100].flatMap((power) => [power, 2 * power, 5 * power]);

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { trace, selection, token, source, closed } = context;
  const headCount = trace.info.shape?.num_heads ?? 0;
  const alternative = createAlternative(context, () => draw());
  const ablator = createAblator(context);
  const kinds = trace.info.layers_without_attention;
  // After the heads comes the MLP, and in a hybrid model then what a layer has in place of attention.
  const lastColumns = Object.keys(kinds).length ? ["MLP", "Mixer"] : ["MLP"];
  /** @type {(layer: number, column: number) => Part | null} Null where there is nothing to switch off. */
  function partAt(layer, column) {
    if (column === headCount) return { layer, head: "mlp" };
    return column < headCount && !kinds[layer] ? { layer, head: column } : null;
  }
  /** @type {(layer: number, column: number) => string} */
  function nameAt(layer, column) {
    const part = partAt(layer, column);
    return part ? partName(part) : `Layer ${layer}, ${kinds[layer] ?? "attention"}`;
  }
  const grid = createGrid({
    label: "Each part's share",
    onPick({ row, column }, how) {
      const part = partAt(row, column);
      selection.set(part ?? { layer: row, head: column }, { isStep: true });
      if (part && !how.isStep && shares) ablator.pick(part);
    },
  });
  grid.element.classList.add("is-tall");
  const [finding, key, tables] = [
    html("p", { class: "finding" }),
    html("div"),
    html("div", { class: "stack" }),
  ];
  const content = html(
    "div",
    { class: "stack" },
    toolbar(finding, key),
    html(
      "div",
      { class: "beside" },
      html("div", { class: "stack is-tight" }, ablator.guide, grid.element, ablator.element),
      tables,
    ),
  );
  const slot = createAnswerSlot(source, closed);
  let asked = "";
  /** @type {Shares | null} */
  let shares = null;

  function draw() {
    if (!shares) return;
    const { heads, mlps, mixers } = shares;
    const rows = heads.map((values, layer) => [
      ...values.map((value) => (kinds[layer] ? null : value)),
      mlps[layer],
      mixers?.[layer] ?? null,
    ]);
    const scale = scaleFor(rows.flat().filter((value) => value !== null));
    const [own, rival] = [trace.tokens[token()], alternative.piece()];
    const verb = shares.total < 0 ? " trails " : " leads ";
    setChildren(
      finding,
      chip(own),
      verb,
      rival ? chip(rival) : "the average token",
      ` by ${decimal(Math.abs(shares.total))} logits.`,
    );
    setChildren(
      key,
      legend(scale, {
        from: rival ? `For ${fit(quoted(rival), 18)}` : "Against it",
        to: `For ${fit(quoted(own), 18)}`,
      }),
    );
    setChildren(tables, totals(shares), strongest(rows));
    grid.draw({
      rows: rows.length,
      columns: headCount + lastColumns.length,
      cellWidth: 40,
      maxCellWidth: 88,
      cellHeight: layerHeight(rows.length),
      corner: "layer",
      rowLabel: String,
      columnLabel: (column) => (column < headCount ? `H${column}` : lastColumns[column - headCount]),
      cell(row, column) {
        const [value, part] = [rows[row][column], partAt(row, column)];
        if (value === null) return { swatch: scale.swatch(null) };
        const text = decimal(value, Math.abs(value) < 10 ? 2 : Math.abs(value) < 100 ? 1 : 0);
        return {
          swatch: scale.swatch(value),
          text,
          isMarked: part !== null && ablator.isPicked(part),
          isStruck: part !== null && ablator.isOff(part),
        };
      },
      describe(row, column) {
        const [value, part] = [rows[row][column], partAt(row, column)];
        if (value === null) return `${nameAt(row, column)}: it has no such part`;
        const isOff = part !== null && ablator.isOff(part);
        return `${nameAt(row, column)}: ${signed(value)}${isOff ? ", switched off in this trace" : ""}`;
      },
    });
    const columns = headCount + lastColumns.length;
    const column = selection.text("head") === "mlp" ? headCount : selection.index("head", columns);
    grid.select(column === null ? {} : { row: selection.index("layer", rows.length), column });
  }

  /** @param {(number | null)[][]} rows */
  function strongest(rows) {
    const parts = rows.flatMap((values, layer) =>
      values.flatMap((value, column) => (value === null ? [] : { name: nameAt(layer, column), value })),
    );
    const listed = parts.sort((a, b) => Math.abs(b.value) - Math.abs(a.value)).slice(0, LISTED);
    const largest = Math.abs(listed[0].value);
    const lines = listed.map(({ name, value }) => [
      name,
      [signed(value), bar(value / largest, { isSigned: true })],
    ]);
    return titled("The largest shares", table(["Part", "Share"], lines));
  }

  return {
    element: html("div", { class: "stack" }, alternative.element, slot.element),
    update() {
      alternative.update();
      ablator.update();
      const query = { token: token(), versus_token_id: alternative.id() };
      if (JSON.stringify(query) === asked) return draw();
      [asked, shares] = [JSON.stringify(query), null];
      if (query.token === 0) return slot.show(noReading(0));
      slot.ask("attribution", query, (answer) => {
        shares = answer;
        draw();
        return content;
      });
    },
    figure: () =>
      shares && {
        title: `Direct attribution of ${tokenName(trace, token())} to each head and MLP, in logits`,
        pictures: [
          finding,
          key,
          html("div", { class: "figure-row" }, grid.snapshot(), tables.cloneNode(true)),
        ],
      },
  };
}

/**
 * A scale with round edges, whose strongest colour the largest share reaches.
 * @param {number[]} values
 */
function scaleFor(values) {
  const largest = Math.max(...values.map(Math.abs));
  const top = Math.max(
    4,
    ROUND_SIZES.findLastIndex((size) => size < largest * 0.8),
  );
  return divergingScale(
    "Share of the lead, in logits",
    [4, 2, 1, 0].map((down) => ROUND_SIZES[top - down]),
  );
}

/** @param {Shares} shares */
function totals({ total, embedding, heads, mlps, rest, mixers }) {
  const rows = [
    ["Embedding", signed(embedding)],
    ["All heads", signed(sum(heads.flat()))],
    ...(mixers ? [["All mixers", signed(sum(Object.values(mixers)))]] : []),
    ["All MLPs", signed(sum(mlps))],
    ["Biases", signed(rest)],
    [html("b", {}, "Total"), html("b", {}, signed(total))],
  ];
  return titled("How it adds up", table(["Source", "Share"], rows));
}
