/**
 * A place for content that takes a while: it says what it waits for, or why nothing came.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Waiting } from "heatmap/lib/http.js"
 */
import { html, setChildren } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";

// An answer that comes sooner than this replaces the old content with no flash of a message.
const PATIENCE_MS = 250;

/**
 * @param {string} message
 * @param {{ isBusy?: boolean, retry?: () => void }} [options]
 */
export function placeholder(message, { isBusy = false, retry } = {}) {
  return html(
    "div",
    { class: "placeholder", role: "status" },
    isBusy && html("span", { class: "spinner" }),
    html("span", {}, message),
    retry && html("button", { type: "button", class: "button is-small", onclick: retry }, "Try again"),
  );
}

/** @param {AbortSignal} [until] Ends whatever is loading. */
export function createSlot(until) {
  const element = html("div", { class: "slot" });
  let loading = new AbortController();
  until?.addEventListener("abort", () => loading.abort());

  /** @param {Child | Child[]} content */
  function show(content) {
    loading.abort();
    element.ariaBusy = "false";
    const nodes = [content].flat().filter(Boolean);
    // Putting the same nodes back would lose their focus and scroll position.
    const isSame = nodes.length === element.childNodes.length;
    if (!isSame || nodes.some((node, place) => node !== element.childNodes[place]))
      setChildren(element, nodes);
  }

  /**
   * Show what `task` gives. A later `load` or `show` cancels it.
   * @param {(waiting: Required<Waiting>) => Promise<Child | Child[]>} task
   * @param {{ isQuiet?: boolean }} [options] A quiet load leaves the old content in place, however long it takes.
   */
  async function load(task, { isQuiet = false } = {}) {
    loading.abort();
    loading = new AbortController();
    const { signal } = loading;
    let reason = "Loading…";
    let isOverdue = false;
    const meter = html("progress", { max: 1, "aria-label": "Done so far" });
    const stop = () => show(placeholder("Stopped.", { retry: () => load(task) }));
    const stopper = html("button", { type: "button", class: "button is-small", onclick: stop }, "Stop");
    let shown = "";
    const explain = () => {
      if (isQuiet || signal.aborted || shown === `${reason} ${meter.value > 0}`) return;
      shown = `${reason} ${meter.value > 0}`;
      const waiting = placeholder(reason, { isBusy: true });
      if (meter.value > 0) waiting.append(meter, stopper);
      setChildren(element, waiting);
    };
    const timer = setTimeout(() => {
      isOverdue = true;
      explain();
    }, PATIENCE_MS);
    /** @param {string} message @param {number} [progress] */
    const onWait = (message, progress = 0) => {
      reason = message;
      meter.value = progress;
      if (isOverdue) explain();
    };
    element.ariaBusy = "true";
    try {
      const content = await task({ signal, onWait });
      if (!signal.aborted) show(content);
    } catch (error) {
      if (!signal.aborted) show(placeholder(messageOf(error), { retry: retryFor(error, () => load(task)) }));
    } finally {
      clearTimeout(timer);
    }
  }

  return { element, show, load };
}

/**
 * Asking again can help when the site was unreachable or busy, and not when it said no.
 * @param {any} error
 * @param {() => void} retry
 */
function retryFor({ status }, retry) {
  return status === 0 || status === 429 || status >= 500 ? retry : undefined;
}
