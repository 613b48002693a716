/**
 * Where a view gets its part: from what the trace stores, or else from the model, a range of tokens at a time.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Source } from "heatmap/lib/sources.js"
 * @import { PartName, Parts, Trace } from "heatmap/lib/types.js"
 * @typedef {{ start: number, end: number }} Range Tokens from `start`, up to and not including `end`.
 */
import { html } from "heatmap/lib/dom.js";
import { clamp, whole } from "heatmap/lib/numbers.js";
import { shownRange } from "heatmap/lib/window.js";

// More than a grid shows at once, and a few seconds of the logit lens on a laptop.
const RANGE_TOKENS = 128;

/**
 * Whether a model of this site's own made the trace, so that a probe can be read after the fact.
 * @param {Trace} trace
 */
export function canCompute({ info }) {
  return Boolean(info?.model.alias) && !info?.server;
}

/**
 * The tokens to ask for, so that everyone who looks near one token shares a kept answer.
 * A short remainder joins the range before it.
 * @param {Trace} trace
 * @param {number} token
 * @returns {Range}
 */
function rangeAround(trace, token) {
  const shown = shownRange(trace);
  const last = Math.max(0, Math.round((shown.end - shown.start) / RANGE_TOKENS) - 1);
  const place = clamp(Math.floor((token - shown.start) / RANGE_TOKENS), 0, last);
  const start = shown.start + place * RANGE_TOKENS;
  return { start: Math.max(1, start), end: place === last ? shown.end : start + RANGE_TOKENS };
}

/**
 * @param {{ trace: Trace, selection: Selection, source: Source, token: () => number }} page
 * @param {PartName} [name] Left out for a view that needs no part.
 */
export function createPartLoader({ trace, selection, source, token }, name) {
  const route = `parts/${name}`;

  /** @returns {Range | null} Null where all of the part is there. */
  function range() {
    if (!name || trace.parts.includes(name)) return null;
    const index = Math.max(1, token());
    return /** @type {Range | null} */ (source.heldQuery(route, {}, index)) ?? rangeAround(trace, index);
  }

  /** @param {string} text @param {number} index */
  const goTo = (text, index) =>
    html(
      "button",
      { type: "button", class: "button is-small", onclick: () => selection.set({ token: index }) },
      text,
    );

  return {
    /** It changes when the selected token needs another range. */
    key: () => JSON.stringify(range()),
    /** @param {Waiting} waiting @returns {Promise<Parts>} */
    async load(waiting) {
      const wanted = range();
      const part = name && (await (wanted ? source.ask(route, wanted, waiting) : source.part(name)));
      return /** @type {Parts} */ (/** @type {unknown} */ (name ? { [name]: part } : {}));
    },
    /** Says which tokens are shown, and leads to the others. Null if all of them are. */
    note() {
      const [shown, count] = [range(), trace.tokens.length];
      if (!shown || (shown.start <= 1 && shown.end >= count)) return null;
      const positions = `Positions ${whole(shown.start)} to ${whole(shown.end - 1)}`;
      return html(
        "div",
        { class: "row", id: "part-range" },
        html("span", { class: "hint" }, `${positions} are shown. Select any other token to read there.`),
        shown.start > 1 && goTo("Earlier tokens", shown.start - 1),
        shown.end < count && goTo("Later tokens", shown.end),
      );
    },
  };
}
