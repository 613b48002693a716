/**
 * Activation patching: how much of the token each activation brings back to a corrupted prompt.
 *
 * @import { Patching } from "heatmap/lib/path-steps.js"
 * @import { Token } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Alternative, Panel } from "heatmap/pages/trace/why.js"
 * @typedef {Patching & { prompt: string, prompt_tokens: Token[], trail: Patching[] }} Sweep
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, segmented, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { namedCell, patchingMap, SITES } from "heatmap/components/patching-map.js";
import { createPathTracer, NO_PATH } from "heatmap/components/path-tracer.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { asLikely, asLikelyAs, chance, range } from "heatmap/lib/numbers.js";
import { alongPath, receiversName } from "heatmap/lib/path-steps.js";
import { label, printable, quoted } from "heatmap/lib/tokens.js";
import { tokenName } from "heatmap/pages/trace/readings.js";
import { createCorruptor } from "heatmap/pages/trace/why/corruption.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";
import { mountWithRival } from "heatmap/pages/trace/why.js";

// More changed tokens than this are not named one by one.
const MOST_NAMED = 2;

/** @param {ViewContext} context */
export const mount = (context) => mountWithRival(context, createPatching);

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @returns {Panel}
 */
function createPatching(context, alternative) {
  const { trace, selection, token, source, closed } = context;
  const runner = createRunner(context);
  const corruptor = source.derive && createCorruptor(context, onCorrupted);
  const sites = segmented(
    "Copy",
    Object.entries(SITES).map(([site, { name }]) => [site, name]),
    (site) => selection.set({ site, cell: null, ...NO_PATH }),
  );
  const tracer = createPathTracer(selection, () => site() === "head");
  const grid = createGrid({ label: "Patching map", onPick: tracer.pick });
  grid.element.classList.add("is-tall");
  const [finding, key] = [html("p", { class: "cause-finding" }), html("div")];
  const opener = html("button", { type: "button", class: "button", onclick: open }, "Open this patched run");
  const isIntact = !trace.info.ablate.length && !trace.info.edits.length;
  const refusal = html(
    "p",
    { class: "hint" },
    "This trace was made with parts switched off or edited, so a cell cannot be opened as a run of its own.",
  );
  const action = source.derive && html("div", { class: "row" }, isIntact ? opener : refusal);
  const panel = html(
    "div",
    { class: "stack is-tight" },
    key,
    grid.element,
    tracer.controls,
    action,
    runner.element,
  );
  const map = html(
    "div",
    { class: "stack is-tight" },
    finding,
    html("div", { class: "beside" }, panel, tracer.graph),
  );
  const slot = createAnswerSlot(
    alongPath(async (...question) => source.patching?.(...question)),
    closed,
  );
  const result = html(
    "div",
    { class: "stack patching-result" },
    toolbar([html("div", { class: "control" }, html("span", {}, "Copy"), sites.element)]),
    tracer.trail,
    slot.element,
  );
  let cell = { row: 0, column: 0 };
  let isAwaited = false;

  // A reader who moves on during the sweep is not called back to it.
  for (const type of ["wheel", "pointerdown", "keydown"])
    addEventListener(
      type,
      () => {
        isAwaited = false;
      },
      { signal: closed, passive: true },
    );

  const site = () => selection.choice("site", Object.keys(SITES));

  /** @param {string} corrupted */
  function onCorrupted(corrupted) {
    isAwaited = true;
    selection.set({ corrupted, cell: null });
    result.scrollIntoView({ block: "nearest" });
  }

  function open() {
    if (!slot.answer()) return;
    const { row, column } = cell;
    const place = { layer: row, [site() === "head" ? "head" : "position"]: column };
    const body = { source: trace.id, token: token(), site: site(), ...place };
    // The pin shows the rival's chance beside the token's own.
    const rival = alternative.id();
    const query = new URLSearchParams({
      token: String(token()),
      ...(rival !== null && { versus: String(rival), pin: String(rival) }),
    });
    runner.run(
      { of: selection.text("corrupted") ?? "", route: "patch" },
      body,
      ({ url }) => `${url}?${query}`,
    );
  }

  /** @param {Sweep} found */
  function draw(found) {
    const { clean, corrupted, prompt_tokens } = found;
    const rival = alternative.piece();
    /** @param {number} value */
    const measure = (value) => (rival ? asLikely(value) : chance(value));
    /** @param {number} position */
    const differs = (position) =>
      (prompt_tokens[position] ?? trace.tokens[position]).token_id !== trace.tokens[position].token_id;
    const drawn = patchingMap(found, {
      site: site(),
      measure,
      positionLabel: (position) => `${differs(position) ? "≠ " : ""}${label(trace.tokens[position])}`,
      positionName: (position) => `${quoted(trace.tokens[position])} (position ${position})`,
      last: token() - 1,
      step: tracer.step(),
      isPicked: tracer.isPicked,
    });
    const changed = range(0, token()).filter(differs);
    const change =
      changed.length && changed.length <= MOST_NAMED
        ? changed.flatMap((at, place) => [
            place ? " and " : "",
            chip(prompt_tokens[at]),
            " in place of ",
            chip(trace.tokens[at]),
          ])
        : ["the change"];
    setChildren(
      finding,
      chip(trace.tokens[token()]),
      rival ? [` is ${asLikelyAs(clean)} `, chip(rival)] : ` has a chance of ${chance(clean)}`,
      ` here, and ${measure(corrupted)} with `,
      change,
      ". ",
      drawn.outcome
        ? `${drawn.outcome} ${rival ? "makes it" : "brings it to"} ${measure(found.values[drawn.best.row][drawn.best.column])}.`
        : drawn.finding,
    );
    setChildren(key, legend(drawn.scale));
    grid.draw(drawn.data);
    cell = namedCell(found, selection.text("cell")) ?? drawn.best;
    grid.select(cell);
    tracer.draw(found, cell);
  }

  /** @param {Sweep} found */
  function show(found) {
    corruptor?.show(found.prompt);
    draw(found);
    // The map is far taller than the message that it replaces.
    if (isAwaited) requestAnimationFrame(() => result.scrollIntoView({ block: "start" }));
    isAwaited = false;
    return map;
  }

  function update() {
    const b = selection.text("corrupted");
    const query = { token: token(), versus_token_id: alternative.id(), site: site(), ...tracer.query() };
    result.hidden = !b;
    tracer.update();
    // A path takes two passes, so no single run shows it.
    if (action) action.hidden = Boolean(tracer.step());
    sites.set(site());
    if (b) slot.ask(b, query, show, draw);
    else slot.show(null);
  }

  const guide =
    "Change a word so that the model would say something else. Each of the model’s inner values is then " +
    "copied back from this run in turn, to see which of them bring this token back.";
  const form = [html("p", { class: "hint" }, guide), corruptor?.element];
  // A link to a map opens on that map.
  const element = html(
    "div",
    { class: "stack" },
    selection.text("corrupted") ? [result, ...form] : [...form, result],
  );
  return {
    element,
    update,
    figure() {
      const [found, step, name] = [slot.answer(), tracer.step(), tokenName(trace, token())];
      return (
        found && {
          title: step
            ? `Path patching for ${name}: from each head to ${receiversName(step)}`
            : `Activation patching for ${name}: ${SITES[site()].name.toLowerCase()}`,
          pictures: [
            html("p", {}, `Changed to: ${printable(found.prompt)}`),
            finding,
            key,
            grid.snapshot(),
            tracer.graph,
          ],
        }
      );
    },
  };
}
