/**
 * The columns of the table of rows, which depend on what the study measures.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Row, Study } from "heatmap/pages/study/types.js"
 *
 * @typedef {object} Column
 * @property {string} id
 * @property {string} name
 * @property {(row: Row) => Child | Child[]} cell
 * @property {string} [order] The order that a first click on its name gives.
 * @property {boolean} [isNumber]
 */
import { chip } from "heatmap/components/controls.js";
import { bar } from "heatmap/components/table.js";
import { plainTokenText } from "heatmap/components/token-text.js";
import { html } from "heatmap/lib/dom.js";
import {
  chance,
  decimal,
  exactChance,
  NO_VALUE,
  percent,
  signed,
  UNKNOWN,
  whole,
} from "heatmap/lib/numbers.js";
import { fit, printable } from "heatmap/lib/tokens.js";

const OPTION_CHARACTERS = 80;

/**
 * The columns that say which row it is, and those of its result.
 * @param {Study} study
 * @returns {{ naming: Column[], measured: Column[] }}
 */
export function columnsOf(study) {
  const { variants } = study.summary;
  /** @type {Column[]} */
  const naming = [{ id: "case", name: "Case", order: "case", cell: (row) => caseCell(row, study) }];
  if (variants.length > 1) {
    naming.push({
      id: "variant",
      name: "Variant",
      cell: (row) => html("bdi", {}, printable(variants[row.variant].name)),
    });
  }
  const generated = study.answer === null ? TEXT_COLUMNS : answerColumns(study);
  return { naming, measured: study.labels.length ? labelColumns(study) : generated };
}

/**
 * Worst first: the likeliest wrong answer or the widest wrong margin, or else the least coverage, or the most perplexity.
 * @param {Study} study
 */
export function worstOrder({ labels, expected, answer }) {
  if (answer !== null) return "worst";
  return expected !== null ? "margin" : labels.length ? "coverage" : "-perplexity";
}

/** @type {Column[]} */
const TEXT_COLUMNS = [
  { id: "text", name: "Text", cell: (row) => plainTokenText(row.tokens ?? []) },
  {
    id: "perplexity",
    name: "Perplexity",
    order: "-perplexity",
    isNumber: true,
    cell: (row) => decimal(row.perplexity, 2),
  },
  {
    id: "least",
    name: "Least likely token",
    cell: ({ least_likely_token: token }) => token && [chip(token), " ", remark(chance(token.logprob))],
  },
];

/**
 * @param {Study} study
 * @returns {Column[]}
 */
function answerColumns(study) {
  /** @param {string} text */
  const short = (text) => html("bdi", {}, printable(fit(text, OPTION_CHARACTERS)));
  /** @type {Column[]} */
  const columns = [
    {
      id: "text",
      name: "Reply",
      cell: (row) => [plainTokenText(row.tokens ?? []), row.is_cut_off && remark("Out of tokens")],
    },
    {
      id: "expected",
      name: "Expected",
      cell: ({ expected }) => (expected === null ? NO_VALUE : short(expected)),
    },
    {
      id: "answer",
      name: "Answer",
      order: "worst",
      cell: ({ answer, correct }) => [
        verdict(correct),
        answer === null ? remark("No answer") : short(answer),
      ],
    },
    {
      id: "probability",
      name: "Probability",
      order: "probability",
      isNumber: true,
      cell: ({ answer, probability }) => (answer === null ? NO_VALUE : percent(probability)),
    },
  ];
  return columns.filter(({ id }) => study.expected !== null || id !== "expected");
}

/**
 * @param {Study} study
 * @returns {Column[]}
 */
function labelColumns(study) {
  /** @param {number} margin */
  const share = (margin) =>
    Math.max(-1, Math.min(1, margin / Math.max(...study.summary.margin_edges.map(Math.abs))));
  /** @type {Column[]} */
  const columns = [
    { id: "expected", name: "Expected", cell: (row) => labelled(row, row.expected, study) },
    {
      id: "predicted",
      name: "Chosen",
      cell: (row) => [verdict(row.correct), ...labelled(row, row.predicted, study), perByte(row, study)],
    },
    {
      id: "margin",
      name: "Margin",
      order: "margin",
      isNumber: true,
      cell: ({ margin }) => [signed(margin, 2), bar(share(margin ?? 0), { isSigned: true })],
    },
    {
      id: "coverage",
      name: "Coverage",
      order: "coverage",
      isNumber: true,
      cell: ({ coverage }) =>
        html("span", { class: (coverage ?? 1) < study.low_coverage && "is-low" }, percent(coverage)),
    },
    {
      id: "top",
      name: "Top token",
      cell: ({ top_token: token }) => (token === null ? UNKNOWN : chip({ token })),
    },
  ];
  return columns.filter(({ id }) => study.expected !== null || !["expected", "margin"].includes(id));
}

/** @param {string} text */
function remark(text) {
  return html("span", { class: "hint" }, text);
}

/**
 * A label with its probability, and with its text where that differs by case.
 * @param {Row} row
 * @param {string | null} name
 * @param {Study} study
 */
function labelled({ logprobs, spellings }, name, { has_options }) {
  if (name === null) return [UNKNOWN];
  const text = has_options && spellings?.[name];
  return [
    html("bdi", {}, printable(name)),
    " ",
    remark(chance(logprobs?.[name] ?? null)),
    text &&
      html("span", { class: "option-text", dir: "auto" }, printable(fit(text.trim(), OPTION_CHARACTERS))),
  ];
}

/**
 * The option that wins by log-probability per byte, if it is another one.
 * @param {Row} row
 * @param {Study} study
 */
function perByte({ predicted, predicted_per_byte: name, correct_per_byte }, { has_options }) {
  if (!has_options || name === null || name === predicted) return null;
  const label = html("bdi", {}, printable(name));
  return html(
    "span",
    { class: "option-text hint" },
    "Allowing for length: ",
    verdict(correct_per_byte),
    label,
  );
}

/** @param {boolean | null} correct */
function verdict(correct) {
  const word = correct ? "right" : "wrong";
  return (
    correct !== null &&
    html("span", { class: `row-mark is-${word}`, role: "img", "aria-label": word }, correct ? "✓" : "✕")
  );
}

/**
 * What the model read of the case. It unfolds to the other columns, and to every label's probability.
 * @param {Row} row
 * @param {Study} study
 */
function caseCell(
  { case: index, cells, logprobs, spellings, is_abridged },
  { prompt_sources, labels, has_options },
) {
  const read = prompt_sources.length
    ? prompt_sources.map(([name, ...path]) => textAt(cells[name], path))
    : Object.values(cells);
  // Bare numbers, as in "7 · 3", would be read as a product.
  const isNumbers = prompt_sources.length > 1 && read.every((text) => Number.isFinite(Number(text)));
  const shown = isNumbers
    ? read.map((text, at) => `${prompt_sources[at].join(".")}: ${text}`).join(", ")
    : read.join(" · ");
  const summary = html(
    "summary",
    {},
    html("span", { class: "case-number" }, whole(index + 1)),
    html("span", { class: "case-text", dir: "auto" }, printable(shown)),
  );
  /** @param {string} name @param {string} text */
  const entry = (name, text) => [
    html("dt", {}, printable(name)),
    html("dd", { dir: "auto" }, printable(text)),
  ];
  const chances = (logprobs ? labels : []).flatMap(([name]) => {
    const logprob = logprobs?.[name] ?? null;
    const number =
      logprob === null ? UNKNOWN : `${exactChance(logprob)}, log-probability ${decimal(logprob)}`;
    if (!has_options) return entry(`Chance of “${name}”`, number);
    const text = spellings?.[name];
    return entry(`Chance of “${name}”`, text ? `${number}, for “${text.trim()}”` : "Empty in this case");
  });
  const columns = Object.entries(cells).flatMap(([name, text]) => entry(name, text));
  const note =
    is_abridged && html("p", { class: "hint" }, "This row is cut short here. rows.csv has it whole.");
  return html("details", {}, summary, html("dl", { class: "spelled" }, columns, chances), note);
}

/**
 * What a path reaches in a nested cell. A conversation is shown by its last message.
 * @param {string} cell
 * @param {string[]} path
 */
function textAt(cell, path) {
  if (!path.length && !cell.startsWith("[{")) return cell;
  try {
    const value = path.reduce((inner, step) => inner?.[step], JSON.parse(cell)) ?? "";
    const shown = (Array.isArray(value) && value.at(-1)?.content) || value;
    return typeof shown === "string" ? shown : JSON.stringify(shown);
  } catch {
    // A long cell comes cut short.
    return cell;
  }
}
