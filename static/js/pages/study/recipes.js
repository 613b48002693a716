/**
 * What was run: each variant's prompt and settings, and the labels' spellings.
 *
 * @import { Context, Panel } from "heatmap/pages/study/types.js"
 */
import { ruleInWords } from "heatmap/components/answer-rule.js";
import { chip } from "heatmap/components/controls.js";
import { titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { printable } from "heatmap/lib/tokens.js";
import { heading } from "heatmap/pages/study/scores.js";

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createRecipes({ study: { recipes, labels, expected, answer } }) {
  const spellings = labels.flatMap(([name, listed]) => [
    html("dt", {}, printable(name)),
    html(
      "dd",
      {},
      listed.map((token) => chip({ token })),
    ),
  ]);
  const title = expected === null ? "Labels" : heading("Labels", `the right one is ${printable(expected)}`);
  const element = html(
    "div",
    { class: "stack" },
    html("div", { class: "split" }, recipes.map(recipe)),
    labels.length > 0 && titled(title, html("dl", { class: "spelled" }, spellings)),
    answer !== null &&
      html(
        "p",
        {},
        printable(
          `The answer is ${ruleInWords(answer)}.${expected === null ? "" : ` The right one is ${expected}.`}`,
        ),
      ),
  );
  return { element, update() {} };
}

/**
 * A variant's text, on lines that start with their roles if it is a conversation.
 * @param {Record<string, any>} variant
 * @returns {string}
 */
export function promptOf({ prompt, messages }) {
  if (typeof messages === "string") return `The conversation in ${messages}`;
  /** @type {{ role: string, content: string }[] | undefined} */
  const conversation = messages;
  return conversation?.map(({ role, content }) => `${role}: ${content}`).join("\n") ?? prompt ?? "";
}

/** @param {Record<string, any>} variant */
function recipe({ name, model, prompt, messages, ...settings }) {
  const parts = printable(promptOf({ prompt, messages })).split(/(\{\{[^{}\n]+\}\})/);
  const text = parts.map((part, place) => (place % 2 ? html("span", { class: "chip" }, part) : part));
  const facts = Object.entries(settings).map(([key, value]) => `${key} ${JSON.stringify(value)}`);
  return titled(
    heading(printable(name), printable([model, ...facts].join(" · "))),
    html("p", { class: "recipe", dir: "auto" }, text),
  );
}
