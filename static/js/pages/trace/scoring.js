/** The forms that score a trace's text anew: the Compare dialog's, "Score it" and "Look inside". */
import { find } from "heatmap/lib/dom.js";
import { Refusal, sendOnce } from "heatmap/lib/http.js";
import { comparisonFrom } from "heatmap/pages/trace/comparison.js";

/**
 * Score, and open the comparison. If the text is too long, the form shows its ways on.
 * @param {string} api
 * @param {HTMLFormElement} form
 * @param {Record<string, string>} values With those of the button that was pressed.
 * @param {"compare_url" | "url"} opens The comparison, or the scored trace by itself.
 */
export async function score(api, form, { model, prompt, prompting, truncate }, opens = "compare_url") {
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
    const alone = made.url + (view ? `?${new URLSearchParams({ view })}` : "");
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
