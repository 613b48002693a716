/**
 * A slot for detail that the worker computes on demand.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Query, Source } from "heatmap/lib/sources.js"
 */
import { createSlot } from "heatmap/components/slot.js";
import { pause } from "heatmap/lib/http.js";

// Each new question is a job, so a held arrow key asks only about where it stops.
const SETTLE_MS = 300;

/**
 * @param {Pick<Source, "ask">} source
 * @param {AbortSignal} until
 */
export function createAnswerSlot(source, until) {
  const slot = createSlot(until);
  let askedAt = -Infinity;

  /** @type {typeof slot.load} */
  function load(task) {
    const isHurried = performance.now() - askedAt < SETTLE_MS;
    askedAt = performance.now();
    return slot.load(async (waiting) => {
      if (isHurried) await pause(SETTLE_MS);
      waiting.signal.throwIfAborted();
      return task(waiting);
    });
  }

  return {
    element: slot.element,
    show: slot.show,
    load,
    /**
     * Show what `draw` makes of the answer, unless something else was asked for or shown meanwhile.
     * @param {string} route
     * @param {Query} query
     * @param {(answer: any) => Child | Child[]} draw
     */
    ask(route, query, draw) {
      load(async (waiting) => {
        const answer = await source.ask(route, query, waiting);
        waiting.signal.throwIfAborted();
        return draw(answer);
      });
    },
  };
}
