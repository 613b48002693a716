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
import { chosenCell, patchingMap, SITES } from "heatmap/components/patching-map.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { chance, signed } from "heatmap/lib/numbers.js";
import { label, printable, quoted } from "heatmap/lib/tokens.js";
import { tokenName } from "heatmap/pages/trace/readings.js";
import { createCorruptor } from "heatmap/pages/trace/why/corruption.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";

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

  /** @param {Sweep} found */
  const cell = (found) => chosenCell(found, selection.text("cell"));

  function open() {
    if (!sweep) return;
    const { row, column } = cell(sweep);
    const place = { layer: row, [site() === "head" ? "head" : "position"]: column };
    const body = { source: trace.id, token: token(), site: site(), ...place };
    runner.run({ of: selection.text("corrupted") ?? "", route: "patch" }, body, ({ url }) => url);
  }

  /** @param {Sweep} found */
  function draw(found) {
    const { clean, corrupted, prompt_tokens } = found;
    const rival = alternative.piece();
    /** @param {number} value */
    const measure = (value) => (rival ? `${signed(value, 2)} logits` : chance(value));
    /** @param {number} position */
    const differs = (position) =>
      (prompt_tokens[position] ?? trace.tokens[position]).token_id !== trace.tokens[position].token_id;
    const drawn = patchingMap(found, {
      site: site(),
      measure,
      positionLabel: (position) => `${differs(position) ? "≠ " : ""}${label(trace.tokens[position])}`,
      positionName: (position) => `${quoted(trace.tokens[position])} (position ${position})`,
      last: token() - 1,
    });
    setChildren(
      finding,
      rival
        ? ["The lead of ", chip(trace.tokens[token()]), " over ", chip(rival)]
        : ["The probability of ", chip(trace.tokens[token()])],
      ` is ${measure(clean)} here, and ${measure(corrupted)} with the change. `,
      drawn.finding,
    );
    setChildren(key, legend(drawn.scale));
    grid.draw(drawn.data);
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
