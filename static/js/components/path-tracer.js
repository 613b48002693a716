/**
 * Following a circuit back from a patching map of heads: pick some, and ask what feeds them.
 *
 * The link holds the steps in `path`, the picked heads in `senders`, and the input to ask about in `input`.
 *
 * @import { Place } from "heatmap/components/grid-drawing.js"
 * @import { PathStep, Patching } from "heatmap/lib/path-steps.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 */

import { checkbox, segmented } from "heatmap/components/controls.js";
import { pathGraph } from "heatmap/components/path-graph.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import * as path from "heatmap/lib/path-steps.js";
import { capitalised } from "heatmap/lib/wording.js";

/** Clears what a link holds of paths. */
export const NO_PATH = { path: null, senders: null, input: null };
// The graph ends in this many of the strongest heads, until some are picked.
const STRONGEST = 4;
const GUIDE =
  "Each arrow is a direct path, which passes through no other head. Its number is what that path alone " +
  "does to the gap, through the whole group that it points to.";

/** @param {Place} place */
const headAt = ({ row, column }) => `${row}.${column}`;

/**
 * @param {Selection} selection
 * @param {() => boolean} isOffered Whether the map is of heads.
 */
export function createPathTracer(selection, isOffered) {
  const steps = () => (isOffered() ? path.readSteps(selection.text("path")) : []);
  const input = () => selection.choice("input", Object.keys(path.INPUTS));
  const marked = () => (isOffered() ? selection.text("senders")?.split("-").filter(Boolean) : undefined);
  /** @type {string[]} */
  let picked = [];

  const trail = html("nav", {
    class: "path-trail",
    "aria-label": "Steps back through the model",
    tabindex: -1,
  });
  const several = checkbox("Pick several", (isOn) => selection.set({ senders: isOn ? "" : null }));
  const inputs = segmented(
    "Through their",
    Object.entries(path.INPUTS).map(([id, name]) => [id, capitalised(name)]),
    (id) => selection.set({ input: id }, { isStep: true }),
  );
  const feed = button("button is-primary", () => go([...steps(), { heads: picked, input: input() }]));
  const toOutput = button("button", () => go([path.OUTPUT]), "What feeds the output?");
  const status = html("p", { class: "hint", role: "status" });
  const controls = html(
    "div",
    { class: "stack is-tight" },
    status,
    html("div", { class: "row" }, feed, inputs.element, several.element, toOutput),
  );
  const picture = html("div", {
    class: "path-graph-frame",
    tabindex: 0,
    role: "group",
    "aria-label": "Graph",
  });
  const graph = html("div", { class: "stack is-tight" }, picture, html("p", { class: "hint" }, GUIDE));

  /** @param {string} style @param {() => void} act @param {string} [text] */
  function button(style, act, text) {
    // The second click of a double click would meet the next step's button.
    const onclick = (/** @type {MouseEvent} */ event) => event.detail < 2 && act();
    return html("button", { type: "button", class: style, onclick }, text);
  }

  /** @param {PathStep[]} next */
  function go(next) {
    selection.set({ path: path.spellSteps(next), senders: marked() ? "" : null, cell: null });
    // The button that was pressed goes away while the next map loads.
    trail.focus();
  }

  /** Why the picked heads cannot be asked about, if they cannot. @param {Patching} sweep */
  function obstacle({ values }) {
    const first = values.findIndex((row) => row.length);
    const early = picked.find((head) => path.layerOf(head) <= first);
    if (!picked.length) return "Pick heads in the map, to see which earlier heads feed them.";
    if (early) return `No head comes before head ${early}, so none can feed it.`;
    return steps().length < path.MOST_STEPS ? null : `A link holds at most ${path.MOST_STEPS} steps.`;
  }

  return {
    trail,
    controls,
    graph,
    /** The step whose map is shown, if the map is of paths. */
    step: () => steps().at(-1),
    /** For a query that `alongPath` answers. */
    query: () => ({ path: path.spellSteps(steps()) }),
    /** @param {Place} place */
    isPicked: (place) => Boolean(marked()?.includes(headAt(place))),

    /** A grid's `onPick`. @param {Place} place @param {{ isStep: boolean }} how */
    pick(place, { isStep }) {
      const [head, before] = [headAt(place), marked()];
      const toggles = before && !isStep && path.canSend(steps().at(-1), place.row);
      const after = before?.includes(head) ? before.filter((one) => one !== head) : [...(before ?? []), head];
      selection.set({ cell: head, ...(toggles && { senders: after.join("-") }) }, { isStep: true });
    },

    /** The steps can be gone back through while a map loads, or if it fails. */
    update() {
      const taken = steps();
      const names = ["Every route", ...taken.map((step) => `To ${path.receiversName(step)}`)];
      const crumbs = names.map((name, count) =>
        count < taken.length
          ? button("button is-small", () => go(taken.slice(0, count)), name)
          : html("strong", { "aria-current": "step" }, name),
      );
      setChildren(
        trail,
        html(
          "ol",
          {},
          crumbs.map((crumb) => html("li", {}, crumb)),
        ),
      );
      trail.hidden = graph.hidden = !taken.length;
      toOutput.hidden = taken.length > 0;
      controls.hidden = !isOffered();
    },

    /** @param {Patching & { trail: Patching[] }} sweep @param {Place} cell The selected one. */
    draw(sweep, cell) {
      const taken = steps();
      const senders = sweep.values
        .flatMap((row, layer) => row.map((value, head) => ({ head: `${layer}.${head}`, layer, value })))
        .filter(({ layer }) => path.canSend(taken.at(-1), layer))
        .sort((a, b) => Math.abs(b.value - sweep.corrupted) - Math.abs(a.value - sweep.corrupted))
        .map(({ head }) => head);
      picked = path.inOrder((marked() ?? [headAt(cell)]).filter((head) => senders.includes(head)));
      const reason = obstacle(sweep);
      const asked = path.receiversName({ heads: picked, input: input() });
      status.textContent = reason ?? `Next, find the earlier heads that feed ${asked}.`;
      feed.textContent = picked.length === 1 ? "What feeds this?" : "What feeds these?";
      feed.disabled = reason !== null;
      several.set(marked() !== undefined);
      inputs.set(input());
      const lowest = marked()?.length ? picked : path.inOrder(senders.slice(0, STRONGEST));
      setChildren(picture, taken.length > 0 && pathGraph(taken, sweep.trail, lowest));
    },
  };
}
