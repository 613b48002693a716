/** The control for the rule that takes an answer out of a reply: its kind, and its path or pattern. */
import { dropdown } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";

/** @type {Record<string, { name: string, argument?: string, example?: string }>} */
const KINDS = {
  text: { name: "The whole reply" },
  number: { name: "Its last number" },
  json: { name: "A field of its JSON", argument: "Path of the field", example: "items[0].name" },
  regex: { name: "A pattern’s first group", argument: "Regular expression", example: "Answer: (\\w+)" },
};

/** @param {string} rule */
function parts(rule) {
  const [kind, ...rest] = rule.split(":");
  return Object.hasOwn(KINDS, kind) ? [kind, rest.join(":")] : ["text", ""];
}

/**
 * A rule in words, to follow "The answer is".
 * @param {string} rule
 */
export function ruleInWords(rule) {
  const [kind, argument] = parts(rule);
  if (kind === "json") return `the field ${argument} of the reply’s JSON`;
  if (kind === "regex") return `what the pattern ${argument} finds in the reply`;
  return kind === "number" ? "the last number in the reply" : "the whole reply";
}

/**
 * @param {{ value: string, onChange: (rule: string) => void }} options
 *   It reports every key that is typed, so a rule may still lack its path or pattern.
 */
export function answerRuleInput({ value, onChange }) {
  let kind = "text";
  const box = html("input", { class: "is-code", spellcheck: "false", autocapitalize: "off" });
  const kinds = dropdown(
    "The answer is",
    Object.entries(KINDS).map(([key, { name }]) => [key, name]),
    (picked) => {
      show(picked);
      report();
    },
  );
  const report = () => onChange(KINDS[kind].argument ? `${kind}:${box.value}` : kind);

  /** @param {string} picked */
  function show(picked) {
    kind = picked;
    const { argument = "", example = "" } = KINDS[kind];
    [box.hidden, box.ariaLabel, box.placeholder] = [!argument, argument, example];
  }

  /** @param {string} rule */
  function set(rule) {
    const [picked, argument] = parts(rule);
    show(picked);
    kinds.set(picked);
    if (box.value !== argument) box.value = argument;
  }

  box.addEventListener("input", report);
  set(value);
  return { element: html("div", { class: "row" }, kinds.element, box), set };
}
