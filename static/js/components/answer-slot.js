/**
 * A slot for an answer that the worker computes on demand. It asks once for each question.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Query } from "heatmap/lib/sources.js"
 */
import { createSlot } from "heatmap/components/slot.js";
import { pause } from "heatmap/lib/http.js";

// Each new question is a job, so a held arrow key asks only about where it stops.
const SETTLE_MS = 300;

/**
 * @template Answer
 * @param {(route: string, query: Query, waiting: Waiting) => Promise<Answer>} fetchAnswer Such as a source's `ask`.
 * @param {AbortSignal} [until]
 */
export function createAnswerSlot(fetchAnswer, until) {
  const slot = createSlot(until);
  let asked = "";
  let askedAt = -Infinity;
  /** @type {Answer | null} */
  let answer = null;

  return {
    element: slot.element,
    /** The answer to the latest question, or null until it has come. */
    answer: () => answer,
    /** Show something else, and forget the question. @param {Child | Child[]} content */
    show(content) {
      [asked, answer] = ["", null];
      slot.show(content);
    },
    /**
     * Show what `draw` makes of the answer, unless something else was asked for or shown meanwhile.
     * @param {string} route
     * @param {Query} query
     * @param {(answer: Answer) => Child | Child[]} draw
     * @param {(answer: Answer) => void} [redraw] Updates what is shown, when the question is the same as the last.
     * @returns {boolean} Whether the question is a new one.
     */
    ask(route, query, draw, redraw = draw) {
      const question = JSON.stringify([route, query]);
      if (question === asked) {
        if (answer) redraw(answer);
        return false;
      }
      const isHurried = performance.now() - askedAt < SETTLE_MS;
      [asked, askedAt, answer] = [question, performance.now(), null];
      slot.load(async (waiting) => {
        if (isHurried) await pause(SETTLE_MS);
        waiting.signal.throwIfAborted();
        const found = await fetchAnswer(route, query, waiting);
        waiting.signal.throwIfAborted();
        answer = found;
        return draw(found);
      });
      return true;
    },
  };
}
