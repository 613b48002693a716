/**
 * A typed prompt and its model, on their way from the prompt box to the form for a study. They go through
 * the tab's storage, since an address would put the prompt in logs and has little room.
 *
 * @typedef {{ model: string, prompt?: string, messages?: unknown }} Handover
 */

const KEY = "heatmap-handover";

/** @param {Handover} typed */
export function handOver(typed) {
  sessionStorage.setItem(KEY, JSON.stringify(typed));
}

/** @returns {Handover | null} It is given only once. */
export function takeHandover() {
  const typed = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
  sessionStorage.removeItem(KEY);
  return typed;
}
