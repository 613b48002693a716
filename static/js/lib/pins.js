/**
 * Pins: tokens whose exact numbers are shown wherever the selection goes. The URL holds their ids.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Piece, Trace } from "heatmap/lib/types.js"
 * @typedef {Piece & { token_id: number, logprobs: number[], ranks: number[] }} Pin
 */
import { Refusal } from "heatmap/lib/http.js";

const MOST_PINS = 8;

/**
 * Whether this site can run the trace's own model here and now, as pins and the live sampler need.
 * @param {Trace} trace
 */
export function canRunModel({ id, info, cannot_rerun }) {
  return id !== null && !cannot_rerun && !info?.server;
}

/** @param {Trace} trace */
export function canPin(trace) {
  return canRunModel(trace) && trace.status === "done";
}

/**
 * @param {Selection} selection
 * @param {Trace} trace
 */
export function pinnedIds(selection, trace) {
  const size = canPin(trace) ? (trace.info?.shape?.vocab_size ?? 0) : 0;
  const listed = (selection.text("pin") ?? "").split(",").filter((text) => /^\d+$/.test(text));
  return [...new Set(listed.map(Number))].filter((id) => id < size).slice(0, MOST_PINS);
}

/**
 * @param {Selection} selection
 * @param {Trace} trace
 * @param {number | null} id
 * @param {boolean} isPinned
 */
export function setPinned(selection, trace, id, isPinned) {
  const ids = pinnedIds(selection, trace).filter((other) => other !== id);
  if (isPinned && ids.length === MOST_PINS)
    throw new Refusal(`${MOST_PINS} tokens are pinned, which is the most. Unpin one first.`);
  selection.set({ pin: [...ids, ...(isPinned ? [id] : [])].join() || null });
}

/**
 * The address of a comparison, with the pins of the trace page that leads to it.
 * @param {string} address
 */
export function withPins(address) {
  const [url, pin] = [new URL(address, location.href), new URLSearchParams(location.search).get("pin")];
  const id = /^\/t\/([\w-]+)/.exec(location.pathname)?.[1];
  for (const key of ["pin", "pins_of"]) url.searchParams.delete(key);
  if (pin) url.searchParams.set("pin", pin);
  // The ids are those of this trace's tokenizer, and a comparison takes them as A's unless it is told.
  if (pin && id && id !== url.searchParams.get("a")) url.searchParams.set("pins_of", id);
  return url.href;
}
