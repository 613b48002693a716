/**
 * A page is given one window of a long text. Tokens keep their own indices, and the others are `ABSENT`.
 *
 * @import { Token, Trace } from "heatmap/lib/types.js"
 */

/** @type {Token} */
export const ABSENT = Object.freeze({
  token_id: null,
  token: "…",
  text: "",
  logprob: null,
  rank: null,
  entropy: null,
  top_logprob: null,
  bytes: null,
  special: false,
  forced: false,
});

/**
 * Put a window's tokens at their own indices, in place. Doing it again changes nothing.
 * @param {Trace} trace
 */
export function placeWindow(trace) {
  const { window } = trace;
  if (!window) return;
  if (trace.tokens.length < window.count) trace.tokens = padded(trace.tokens, window, ABSENT);
  // A running trace adds its steps to the end, which is in another window.
  if (window.later !== null) trace.tokens.fill(ABSENT, window.end);
}

/**
 * @template Item
 * @param {Item[]} items Those of the window.
 * @param {{ start: number, end: number, count: number }} window
 * @param {Item} filler
 * @returns {Item[]}
 */
export function padded(items, { start, end, count }, filler) {
  return Array(start)
    .fill(filler)
    .concat(items, Array(count - end).fill(filler));
}

/**
 * The indices of the tokens that the page has: from `start`, up to and not including `end`.
 * @param {Trace} trace
 */
export function shownRange({ window, tokens }) {
  return { start: window?.start ?? 0, end: window?.later ?? tokens.length };
}
