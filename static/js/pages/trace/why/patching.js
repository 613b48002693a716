/**
 * Activation patching: how much of the token each activation brings back to a corrupted prompt.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Alternative, Panel } from "heatmap/pages/trace/why.js"
 * @typedef {{ clean: number, corrupted: number, values: number[][], prompt: string, prompt_tokens: Token[] }} Sweep
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, segmented, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { brief, chance, decimal, signed } from "heatmap/lib/numbers.js";
import { divergingScale } from "heatmap/lib/scales.js";
import { label, printable, quoted } from "heatmap/lib/tokens.js";
import { layerHeight, tokenName } from "heatmap/pages/trace/readings.js";
import { createCorruptor } from "heatmap/pages/trace/why/corruption.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";

/** @type {Record<string, { name: string, of: (layer: number) => string }>} */
const SITES = {
  resid_pre: { name: "Stream", of: (layer) => `the stream before layer ${layer}` },
  attn_out: { name: "Attention", of: (layer) => `attention ${layer}` },
  mlp_out: { name: "MLP", of: (layer) => `MLP ${layer}` },
  head: { name: "Heads", of: (layer) => `head ${layer}` },
};
// In nats. A share of a smaller gap would mostly show noise.
const LEAST_GAP = 0.1;
const SHARES = divergingScale("Share recovered, in %", [0.05, 0.15, 0.4, 0.75], (edge) => brief(edge * 100));
const CHANGES = divergingScale("Change, in nats", [0.005, 0.02, 0.05, 0.1]);

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @returns {Panel}
 */
export function createPatching(context, alternative) {
  const { trace, selection, token, source, closed } = context;
  const runner = createRunner(context);
  const corruptor =
    source.derive && createCorruptor(context, (corrupted) => selection.set({ corrupted, cell: null }));
  const sites = segmented(
    "Copy",
    Object.entries(SITES).map(([site, { name }]) => [site, name]),
    (site) => selection.set({ site, cell: null }),
  );
  const grid = createGrid({
    label: "Patching map",
    onPick: ({ row, column }) => selection.set({ cell: `${row}.${column}` }, { isStep: true }),
  });
  grid.element.classList.add("is-tall");
  const [finding, key] = [html("p", { class: "cause-finding" }), html("div")];
  const opener = html("button", { type: "button", class: "button", onclick: open }, "Open this patched run");
  const isIntact = !trace.info.ablate.length && !trace.info.edits.length;
  const refusal = html(
    "p",
    { class: "hint" },
    "A patch comes from the intact model, so an edited trace’s cells do not open.",
  );
  const action = source.derive && html("div", { class: "row" }, isIntact ? opener : refusal);
  const map = html("div", { class: "stack is-tight" }, finding, key, grid.element, action, runner.element);
  const slot = createAnswerSlot(source, closed);
  const result = html(
    "div",
    { class: "stack" },
    toolbar([html("div", { class: "control" }, html("span", {}, "Copy"), sites.element)]),
    slot.element,
  );
  let asked = "";
  /** @type {Sweep | null} */
  let sweep = null;

  const site = () => selection.choice("site", Object.keys(SITES));

  /** @param {Sweep} found The cell that the link names, or else the one that changes the most. */
  function cell({ values, corrupted }) {
    const [row, column] = (selection.text("cell") ?? "").split(".").map(Number);
    return values[row]?.[column] === undefined ? strongest(values, corrupted) : { row, column };
  }

  function open() {
    if (!sweep) return;
    const { row, column } = cell(sweep);
    const place = { layer: row, [site() === "head" ? "head" : "position"]: column };
    const body = { source: trace.id, token: token(), site: site(), ...place };
    runner.run({ of: selection.text("corrupted") ?? "", route: "patch" }, body, ({ url }) => url);
  }

  /** @param {Sweep} found */
  function draw(found) {
    const { clean, corrupted, values, prompt_tokens } = found;
    const isFaint = Math.abs(clean - corrupted) < LEAST_GAP;
    const [scale, isHead, rival] = [isFaint ? CHANGES : SHARES, site() === "head", alternative.piece()];
    /** @param {number} value */
    const shown = (value) => (value - corrupted) / (isFaint ? 1 : clean - corrupted);
    /** @param {number} value */
    const spelled = (value) =>
      isFaint ? `${signed(shown(value))} nats` : `${decimal(shown(value) * 100, 1)}%`;
    /** @param {number} value */
    const measure = (value) => (rival ? `${signed(value, 2)} logits` : chance(value));
    /** @param {number} position */
    const differs = (position) =>
      (prompt_tokens[position] ?? trace.tokens[position]).token_id !== trace.tokens[position].token_id;
    /** @type {(layer: number, column: number) => string} */
    const nameOf = (layer, column) =>
      `${SITES[site()].of(layer)}${isHead ? `.${column}` : ` at ${quoted(trace.tokens[column])} (position ${column})`}`;
    const last = token() - 1;
    // The changed token's own stream always recovers it all, so the news is when the last position has it.
    const arrival = site() === "resid_pre" ? values.findIndex((row) => shown(row[last]) >= 0.5) : -1;
    const best = arrival > 0 ? { row: arrival, column: last } : strongest(values, corrupted);
    const lead = arrival > 0 ? `By layer ${arrival} the difference has reached the last position. ` : "";
    setChildren(
      finding,
      rival
        ? ["The lead of ", chip(trace.tokens[token()]), " over ", chip(rival)]
        : ["The probability of ", chip(trace.tokens[token()])],
      ` is ${measure(clean)} here, and ${measure(corrupted)} with the change. `,
      isFaint
        ? "The two runs barely differ, so there is little to recover. Change a word that matters more."
        : `${lead}Copying ${nameOf(best.row, best.column)} back recovers ${spelled(values[best.row][best.column])} of the gap.`,
    );
    setChildren(key, legend(scale));
    grid.draw({
      rows: values.length,
      columns: Math.max(...values.map((row) => row.length)),
      cellWidth: isHead ? 40 : 22,
      maxCellWidth: 64,
      cellHeight: layerHeight(values.length),
      turnsLabels: !isHead,
      corner: "layer",
      rowLabel: String,
      columnLabel: (column) =>
        isHead ? `H${column}` : `${differs(column) ? "≠ " : ""}${label(trace.tokens[column])}`,
      cell(row, column) {
        const value = values[row][column];
        if (value === undefined) return null;
        const text = isHead && !isFaint ? `${decimal(shown(value) * 100, 0)}%` : "";
        return { swatch: scale.swatch(shown(value)), text };
      },
      describe(row, column) {
        const value = values[row][column];
        if (value === undefined) return `Layer ${row} has no heads`;
        return `With ${nameOf(row, column)} copied: ${measure(value)}, ${spelled(value)}${isFaint ? "" : " recovered"}`;
      },
    });
    grid.select(cell(found));
  }

  function update() {
    const b = selection.text("corrupted");
    const query = { token: token(), versus_token_id: alternative.id(), site: site() };
    result.hidden = !b;
    sites.set(site());
    if (JSON.stringify([b, query]) === asked) return sweep ? draw(sweep) : undefined;
    [asked, sweep] = [JSON.stringify([b, query]), null];
    if (!b) return slot.show(null);
    slot.load(async (waiting) => {
      const found = await source.patching?.(b, query, waiting);
      waiting.signal.throwIfAborted();
      sweep = found;
      corruptor?.show(found.prompt);
      draw(found);
      return map;
    });
  }

  const guide =
    "Change a word so that the model would say something else. Each activation of this run is then copied " +
    "into the changed one, to see how much of this token it brings back.";
  return {
    element: html("div", { class: "stack" }, html("p", { class: "hint" }, guide), corruptor?.element, result),
    update,
    figure: () =>
      sweep && {
        title: `Activation patching for ${tokenName(trace, token())}: ${SITES[site()].name.toLowerCase()}`,
        pictures: [html("p", {}, `Changed to: ${printable(sweep.prompt)}`), finding, key, grid.snapshot()],
      },
  };
}

/**
 * @param {number[][]} values
 * @param {number} corrupted
 */
function strongest(values, corrupted) {
  const cells = values.flatMap((row, layer) =>
    row.map((value, column) => ({ row: layer, column, size: Math.abs(value - corrupted) })),
  );
  return cells.reduce((best, other) => (other.size > best.size ? other : best));
}
