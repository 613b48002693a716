/**
 * The forms that only a trace has: Compare, Continue and "Look inside".
 *
 * @import { Submissions } from "heatmap/pages/dialogs.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Trace } from "heatmap/lib/types.js"
 */

import { find } from "heatmap/lib/dom.js";
import { get, Refusal, sendOnce } from "heatmap/lib/http.js";
import { startDialogs } from "heatmap/pages/dialogs.js";
import { comparisonFrom } from "heatmap/pages/trace/comparison.js";
import { LOOK_INSIDE } from "heatmap/pages/trace/views.js";

/**
 * @param {Trace} trace
 * @param {Selection} selection
 * @param {string} api
 */
export function startTraceDialogs(trace, selection, api) {
  /** @type {Submissions} */
  const submissions = {
    "score-form": (form, values) => score(api, form, values),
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

/**
 * The Compare dialog and "Look inside" score the text anew, and open the result.
 * If the text is too long, the form shows its ways on.
 * @param {string} api
 * @param {HTMLFormElement} form
 * @param {Record<string, string>} values With those of the button that was pressed.
 * @param {"compare_url" | "url"} opens The comparison, or the scored trace by itself.
 */
async function score(api, form, { model, prompt, prompting, truncate }, opens = "compare_url") {
  // A text box cannot hold every character, so a prompt that was not edited is not sent.
  const box = form.querySelector("textarea");
  const body = {
    model,
    ...(box?.value !== box?.defaultValue && { prompt: prompt || null }),
    ...(prompting && { use_chat_template: prompting === "chat" }),
    ...(truncate && { truncate: true }),
  };
  const waysOn = find("[data-too-long]", form);
  try {
    const made = await sendOnce(`${api}score/`, body);
    // Another tokenizer gives other positions, so only the view is kept.
    const view = new URLSearchParams(location.search).get("view");
    const alone = `${made.url}?${new URLSearchParams({ view: !view || view === LOOK_INSIDE.id ? "layers" : view })}`;
    location.assign(opens === "url" ? alone : comparisonFrom(made.compare_url));
  } catch (error) {
    waysOn.hidden = !(error instanceof Refusal && "truncate" in error.fields);
    if (prompting !== "chat" || !(error instanceof Refusal && "use_chat_template" in error.fields))
      throw error;
    const cause =
      box?.value === "" ? "A chat template needs a prompt to wrap." : `${model} has no chat template.`;
    throw new Refusal(`${cause} Change that, or choose Plain text under Prompting.`);
  }
}
