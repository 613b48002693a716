/**
 * Mean attribution and mean patching over the cases, drawn as a trace's are.
 *
 * @import { Option } from "heatmap/components/controls.js"
 * @import { Place } from "heatmap/components/grid-drawing.js"
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Query } from "heatmap/lib/sources.js"
 * @import { Context, Panel } from "heatmap/pages/study/types.js"
 * @typedef {{ cases: number, left_out: { reason: string, cases: number[] }[] }} Averaged
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { dropdown, segmented, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { namedCell, patchingMap, SITES } from "heatmap/components/patching-map.js";
import { createPathTracer, NO_PATH } from "heatmap/components/path-tracer.js";
import { sharesMap } from "heatmap/components/shares-map.js";
import { placeholder } from "heatmap/components/slot.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { asLikelyAs, counted, range, signed } from "heatmap/lib/numbers.js";
import { alongPath, receiversName } from "heatmap/lib/path-steps.js";
import { label, printable, quoted } from "heatmap/lib/tokens.js";

const NAMED_CASES = 8;
const MARGIN =
  "The margin is how far the right label leads the wrong one: +1 is 2.7 times as likely, and +2.3 is 10 times.";

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createMeanAttribution(context) {
  const variant = variantChooser(context, "Variant", "averaged", 0);
  const map = createMap("Each part's mean share", ({ row, column }) =>
    context.selection.set({ cell: `${row}.${column}` }, { isStep: true }),
  );
  const tables = html("div", { class: "stack" });
  const content = html(
    "div",
    { class: "stack" },
    toolbar(map.finding, map.key),
    html("div", { class: "beside" }, map.grid.element, tables),
    map.detail,
    map.omitted,
  );
  const answer = createAnswer(context, "attribution", (shares) => {
    const kinds = Object.fromEntries(Object.keys(shares.mixers ?? {}).map((layer) => [layer, "mixer"]));
    const drawn = sharesMap(shares, "Mean share of the margin, in logits", kinds);
    const pushes = [
      drawn.mostFor && `${drawn.mostFor} pushed most for the right label`,
      drawn.mostAgainst && `${drawn.mostAgainst} pushed most for the wrong label`,
    ];
    map.show(
      shares,
      `${pushes.filter(Boolean).join(", and ") || "no part favoured either label"}.`,
      `The shares add up to the mean margin, ${signed(shares.total)} logits.`,
    );
    setChildren(map.key, legend(drawn.scale, { from: "For the wrong label", to: "For the right label" }));
    setChildren(tables, drawn.tables);
    map.grid.draw(drawn.data);
    const [row, column] = (context.selection.text("cell") ?? "").split(".").map(Number.parseFloat);
    map.grid.select({ row, column });
    return content;
  });
  const guide = "Which parts of the model push it towards the right label, on average over the cases.";
  return {
    element: html("div", { class: "stack" }, toolbar(hint(guide), variant.element), answer.element),
    update() {
      variant.update();
      answer.ask({ variant: variant.index() });
    },
    figures: () =>
      content.isConnected
        ? [
            {
              title: `Mean attribution of the margin under “${variant.name()}” to each head and MLP, in logits`,
              pictures: [
                map.finding,
                map.key,
                html("div", { class: "figure-row" }, map.grid.snapshot(), tables.cloneNode(true)),
                map.detail,
                map.omitted,
              ],
            },
          ]
        : [],
  };
}

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createMeanPatching(context) {
  const { selection } = context;
  const clean = variantChooser(context, "From", "clean", 0);
  const corrupted = variantChooser(context, "Into", "corrupted", 1);
  const site = () => selection.choice("site", Object.keys(SITES), "head");
  /** @type {Option[]} */
  const options = Object.entries(SITES).map(([id, { name }]) => [id, name]);
  const sites = segmented("Copy", options, (chosen) =>
    selection.set({ site: chosen, cell: null, ...NO_PATH }),
  );
  const tracer = createPathTracer(selection, () => site() === "head");
  const map = createMap("Mean patching map", tracer.pick);
  const panel = html("div", { class: "stack is-tight" }, map.key, map.grid.element, tracer.controls);
  const content = html(
    "div",
    { class: "stack is-tight" },
    map.finding,
    html("div", { class: "beside" }, panel, tracer.graph),
    map.detail,
    map.omitted,
  );
  /** @param {number} value */
  const measure = (value) => `${signed(value, 2)} logits`;
  const answer = createAnswer(context, "patching", (sweep) => {
    const drawn = patchingMap(sweep, {
      site: site(),
      measure,
      positionLabel: (position) =>
        sweep.tokens[position] === null ? "(varies)" : label({ token: sweep.tokens[position] }),
      positionName: (position) =>
        sweep.tokens[position] === null
          ? `position ${position}`
          : `${quoted({ token: sweep.tokens[position] })} (position ${position})`,
      last: sweep.values[0].length - 1,
      step: tracer.step(),
      isPicked: tracer.isPicked,
    });
    const margins = `${measure(sweep.clean)} under “${clean.name()}”, and ${measure(sweep.corrupted)} under “${corrupted.name()}”`;
    const standing =
      `${asLikelyAs(sweep.clean)} the wrong one under “${clean.name()}”, and ` +
      `${asLikelyAs(sweep.corrupted)} the wrong one under “${corrupted.name()}”`;
    map.show(
      sweep,
      `the right label is typically ${standing}. ${drawn.finding}`,
      `The gap is between the mean margins: ${margins}.`,
    );
    setChildren(map.key, legend(drawn.scale));
    map.grid.draw(drawn.data);
    const cell = namedCell(sweep, selection.text("cell")) ?? drawn.best;
    map.grid.select(cell);
    tracer.draw(sweep, cell);
    return content;
  });
  const guide =
    "Which parts of the model carry the difference between two variants? Each part’s output is copied from one " +
    "run into the other, to see how far the answer follows. Both need the same model and prompts of the same length.";
  const controls = toolbar([
    html("div", { class: "control" }, html("span", {}, "Copy"), sites.element),
    clean.element,
    corrupted.element,
  ]);
  function copied() {
    const step = tracer.step();
    return step ? `each head’s path to ${receiversName(step)},` : SITES[site()].name.toLowerCase();
  }
  return {
    element: html("div", { class: "stack" }, hint(guide), controls, tracer.trail, answer.element),
    update() {
      clean.update();
      corrupted.update();
      sites.set(site());
      tracer.update();
      answer.ask({ clean: clean.index(), corrupted: corrupted.index(), site: site(), ...tracer.query() });
    },
    figures: () =>
      content.isConnected
        ? [
            {
              title: `Mean patching of ${copied()} from “${clean.name()}” into “${corrupted.name()}”`,
              pictures: [map.finding, map.key, map.grid.snapshot(), tracer.graph, map.detail, map.omitted],
            },
          ]
        : [],
  };
}

/** @param {string} text */
function hint(text) {
  return html("p", { class: "hint" }, text);
}

/**
 * @param {Context} context
 * @param {string} title
 * @param {string} key In the URL.
 * @param {number} first
 */
export function variantChooser({ study, selection }, title, key, first) {
  const names = study.summary.variants.map(({ name }) => printable(name));
  const index = () => selection.choice(key, range(0, names.length), first);
  const { element, set } = dropdown(title, [...names.entries()], (value) => selection.set({ [key]: value }));
  element.hidden = names.length < 2;
  return { element, index, name: () => names[index()], update: () => set(index()) };
}

/**
 * A grid, with the sentence above it, its legend, the exact numbers, and the note on cases that were left out.
 * @param {string} name
 * @param {(place: Place, how: { isStep: boolean }) => void} onPick
 */
function createMap(name, onPick) {
  const grid = createGrid({ label: name, onPick });
  grid.element.classList.add("is-tall");
  const [finding, key, omitted] = [
    html("p", { class: "finding" }),
    html("div"),
    html("div", { class: "notice is-warning" }),
  ];
  const detail = hint("");
  /** @param {Averaged} averaged @param {string} sentence @param {string} numbers */
  function show({ cases, left_out }, sentence, numbers) {
    detail.textContent = `${numbers} ${MARGIN}`;
    finding.textContent = `Over ${counted(cases, "case")}, ${sentence}`;
    setChildren(omitted, left_out.map(leftOut));
  }
  return { grid, finding, key, detail, omitted, show };
}

/** @param {Averaged["left_out"][number]} some */
export function leftOut({ reason, cases }) {
  const named = cases.slice(0, NAMED_CASES).map((index) => index + 1);
  return html(
    "p",
    {},
    `${counted(cases.length, "case")} left out (${named.join(", ")}${cases.length > NAMED_CASES ? ", …" : ""}), because ${reason}.`,
  );
}

/**
 * A mean's slot, which gives the reason instead if the study cannot be averaged.
 * @param {Context} context
 * @param {string} route
 * @param {(answer: any) => Child} draw
 */
function createAnswer({ study, source }, route, draw) {
  const slot = createAnswerSlot(alongPath(async (...question) => source.mean?.(...question)));
  /** @param {Query} query */
  const ask = (query) =>
    study.cannot_average ? slot.show(placeholder(study.cannot_average)) : slot.ask(route, query, draw);
  return { element: slot.element, ask };
}
