/**
 * The dialogs that only a trace has: Compare and Continue.
 *
 * @import { Submissions } from "heatmap/components/dialogs.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Trace } from "heatmap/lib/types.js"
 */
import { startDialogs } from "heatmap/components/dialogs.js";
import { get, sendOnce } from "heatmap/lib/http.js";
import { comparisonFrom } from "heatmap/pages/trace/comparison.js";
import { score } from "heatmap/pages/trace/scoring.js";

/**
 * @param {Trace} trace
 * @param {Selection} selection
 * @param {string} api
 */
export function startTraceDialogs(trace, selection, api) {
  /** @type {Submissions} */
  const submissions = {
    "score-form": (form, values) => score(api, form, values),
    "score-import-form": (form, values) => score(api, form, values),
    "next-message-form": (_, { message }) => goOn({ message }),
    "more-tokens-form": (_, { count }) => goOn({ max_new_tokens: Number(count) }),
    "look-inside-form": (form, values) => score(api, form, values, "url"),
    async "compare-form"(_, { other }) {
      const id = other.match(/\/t\/([\w-]+)/)?.[1] ?? other.trim();
      await get(`/api/traces/${encodeURIComponent(id)}/steps/?after=1000000`);
      location.assign(comparisonFrom(`/compare/?${new URLSearchParams({ a: String(trace.id), b: id })}`));
    },
  };

  /** @param {object} body */
  async function goOn(body) {
    location.assign((await sendOnce(`${api}continue/`, body)).url);
  }

  startDialogs({ title: trace.title, api }, selection, submissions);
}
