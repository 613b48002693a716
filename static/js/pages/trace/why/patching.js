/**
 * Activation patching: how much of the token each activation brings back to a corrupted prompt.
 *
 * @import { Patching } from "heatmap/lib/path-steps.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Contrast } from "heatmap/pages/trace/why/contrast.js"
 * @import { Alternative, Panel } from "heatmap/pages/trace/why.js"
 * @typedef {Patching & Contrast & { trail: Patching[] }} Sweep
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { segmented, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { namedCell, patchingMap, SITES } from "heatmap/components/patching-map.js";
import { createPathTracer, NO_PATH } from "heatmap/components/path-tracer.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { alongPath, receiversName } from "heatmap/lib/path-steps.js";
import { printable } from "heatmap/lib/tokens.js";
import { tokenName } from "heatmap/pages/trace/readings.js";
import { contrastWords, createContrastForm } from "heatmap/pages/trace/why/contrast.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";
import { mountWithRival } from "heatmap/pages/trace/why.js";

const GUIDE =
  "Change a word so that the model would say something else. Each of the model’s inner values is then " +
  "copied back from this run in turn, to see which of them bring this token back.";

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
  const form = createContrastForm(context, result, { guide: GUIDE, action: "Map the difference" });

  const site = () => selection.choice("site", Object.keys(SITES));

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
    const words = contrastWords(context, alternative, found);
    const drawn = patchingMap(found, {
      ...words,
      site: site(),
      last: token() - 1,
      step: tracer.step(),
      isPicked: tracer.isPicked,
    });
    setChildren(
      finding,
      words.standing,
      drawn.outcome
        ? `${drawn.outcome} ${alternative.piece() ? "makes it" : "brings it to"} ${words.measure(found.values[drawn.best.row][drawn.best.column])}.`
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
    form.onAnswer(found);
    draw(found);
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

  return {
    element: form.element,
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
