/**
 * Direct attribution: each head's and MLP's share in the token's lead. A picked part can be switched off.
 *
 * @import { Part } from "heatmap/pages/trace/why/ablation.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Alternative, Panel } from "heatmap/pages/trace/why.js"
 * @typedef {{ total: number, embedding: number, heads: number[][], mlps: number[], rest: number,
 *   mixers?: Record<number, number>, edits?: number }} Shares
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { strongestPlace } from "heatmap/components/grid-drawing.js";
import { legend } from "heatmap/components/legend.js";
import { placeholder } from "heatmap/components/slot.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { decimal, signed } from "heatmap/lib/numbers.js";
import { roundDivergingScale } from "heatmap/lib/scales.js";
import { fit, quoted } from "heatmap/lib/tokens.js";
import { layerHeight, tokenName } from "heatmap/pages/trace/readings.js";
import { createAblator, partName } from "heatmap/pages/trace/why/ablation.js";

const LISTED = 6;

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @returns {Panel}
 */
export function createAttribution(context, alternative) {
  const { trace, selection, token, source, closed } = context;
  const headCount = trace.info.shape?.num_heads ?? 0;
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
      if (part && !how.isStep && shares) ablator.toggle(part);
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
      html("div", { class: "stack is-tight" }, grid.element, ablator.element),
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
    const largest = Math.max(...rows.flat().map((value) => Math.abs(value ?? 0)));
    const scale = roundDivergingScale("Share of the lead, in logits", largest);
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
    element: slot.element,
    update() {
      ablator.update();
      const query = { token: token(), versus_token_id: alternative.id() };
      if (JSON.stringify(query) === asked) return draw();
      [asked, shares] = [JSON.stringify(query), null];
      const reason = trace.info.unavailable.attribution;
      if (reason) return slot.show(placeholder(reason));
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
