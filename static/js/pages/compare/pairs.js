/**
 * A comparison as pairs of tokens, and the measures on which a pair can differ.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { Scale } from "heatmap/lib/scales.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Source } from "heatmap/lib/sources.js"
 * @import { Token, Trace } from "heatmap/lib/types.js"
 *
 * @typedef {object} AlignedStep
 * @property {number} step_a
 * @property {number} step_b
 * @property {boolean} same_token
 * @property {number[] | null} lens_difference
 * @property {number | null} first_leads_a
 * @property {number | null} first_leads_b
 *
 * @typedef {object} Comparison The fields of `inference/compare.py` that the page reads.
 * @property {"token_id" | "position"} mode
 * @property {number | null} first_divergence
 * @property {number | null} first_divergence_b
 * @property {number} first_step_a The first step of A that is set against one of B.
 * @property {number} first_step_b
 * @property {number[]} lens_layers
 * @property {string | null} activations_unavailable
 *
 * @typedef {object} Span A stretch of text that both spell with whole tokens.
 * @property {string} text
 * @property {[start: number, end: number]} steps_a
 * @property {[start: number, end: number]} steps_b
 * @property {number | null} logprob_a
 * @property {number | null} logprob_b
 *
 * @typedef {{ label: string, where: string }} Name `Name` in `traces/compare/names.py`.
 *
 * @typedef {object} Page `ComparePage` in `traces/compare/service.py`.
 * @property {Trace} a
 * @property {Trace} b
 * @property {Comparison} comparison
 * @property {AlignedStep[]} steps
 * @property {Span[]} spans
 * @property {[a: number, b: number][]} prompt_pairs
 * @property {boolean} shares_prompt
 * @property {boolean} are_alike
 * @property {number | null} studied
 * @property {boolean} asks_studied
 * @property {number | null} most_changed
 * @property {number} diff_start
 * @property {number} opens_on
 * @property {Record<Letter, Name>} names
 * @property {Record<Letter, { start: number, end: number }[]>} marks
 * @property {Letter | null} deleted_from
 *
 * @typedef {object} Pair Two tokens at the same place. Either is missing where nothing aligns with the other.
 * @property {number | null} a The index of A's token.
 * @property {number | null} b
 * @property {boolean} isSame
 * @property {AlignedStep} [step] Not for a prompt's tokens.
 * @property {Span} [span] With two tokenizers, the stretch that its tokens are in.
 * @property {boolean} [isByStep] True with one tokenizer.
 *
 * @typedef {"a" | "b"} Letter
 * @typedef {object} Compared What every part of the page is given.
 * @property {Record<Letter, Trace>} traces
 * @property {Record<Letter, Name>} names
 * @property {Record<Letter, Source>} sources
 * @property {Comparison} comparison
 * @property {Pair[]} pairs
 * @property {number} diffStart How many steps of the activation diff come before those of `pairs`.
 * @property {Selection} selection
 * @property {() => Pair} selected
 * @property {(pair: Pair, how: { isStep: boolean }, layer?: number) => void} select
 *
 * @typedef {{ element: HTMLElement, update: () => void, figure: () => Figure | null }} CompareView
 *
 * @typedef {object} Measure
 * @property {string} name
 * @property {string} short Its name in a menu, or beside a row.
 * @property {(token: Token) => number | null} value
 * @property {number} digits
 * @property {Scale} scale Fixed, so that two comparisons compare.
 * @property {{ from: string, to: string }} ends
 */
import { brief, NO_VALUE, signed } from "heatmap/lib/numbers.js";
import { divergingScale } from "heatmap/lib/scales.js";
import { positionName } from "heatmap/lib/tokens.js";

/** @type {Letter[]} */
export const LETTERS = ["a", "b"];

/**
 * Blue always means that B does better: its token is likelier or nearer the top, or the model is surer.
 * For rank and entropy that is a fall, so their scales run downwards.
 * @type {Record<string, Measure>}
 */
export const MEASURES = {
  logprob: {
    name: "Log-probability",
    short: "Probability",
    value: (token) => token.logprob,
    digits: 3,
    scale: divergingScale(
      "Change in probability from A to B",
      [1.1, 1.5, 3, 20].map(Math.log),
      (edge) => `${edge < 0 ? "÷" : "×"}${brief(Math.exp(Math.abs(edge)))}`,
    ),
    ends: { from: "Less likely in B", to: "Likelier in B" },
  },
  rank: {
    name: "Rank",
    short: "Rank",
    value: (token) => token.rank,
    digits: 0,
    scale: divergingScale("Change in rank from A to B", [-0.5, -2.5, -9.5, -99.5], (edge) =>
      signed(edge + Math.sign(edge) / 2, 0),
    ),
    ends: { from: "Further down in B", to: "Nearer the top in B" },
  },
  entropy: {
    name: "Entropy",
    short: "Entropy",
    value: (token) => token.entropy,
    digits: 3,
    scale: divergingScale(
      "Change in entropy from A to B, in nats",
      [-0.1, -0.3, -1, -3],
      (edge) => `${edge > 0 ? "+" : ""}${brief(edge)}`,
    ),
    ends: { from: "B is less sure (nats)", to: "B is surer" },
  },
};

/**
 * The aligned steps, after the prompt's tokens if the two prompts are the same text.
 * @param {Page} page
 * @returns {Pair[]}
 */
export function pairsOf(page) {
  const { a, b, comparison, steps, prompt_pairs, shares_prompt } = page;
  const isByStep = comparison.mode === "token_id";
  return [
    ...prompt_pairs.map(([inA, inB]) => ({
      a: inA,
      b: inB,
      isSame: a.tokens[inA].token === b.tokens[inB].token,
      isByStep: shares_prompt,
      span: spanWith(page, "a", inA - a.prompt_length),
    })),
    ...steps.map((step) => ({
      a: a.prompt_length + step.step_a,
      b: b.prompt_length + step.step_b,
      isSame: step.same_token,
      isByStep,
      step,
      span: spanWith(page, "a", step.step_a),
    })),
  ];
}

/**
 * @param {Page} page
 * @param {Pair[]} pairs
 * @returns {(letter: Letter, index: number) => Pair} The pair that a token is in, if only by itself.
 */
export function pairFinder(page, pairs) {
  /** @param {Letter} letter */
  const byIndex = (letter) => new Map(pairs.map((pair) => [pair[letter], pair]));
  const known = { a: byIndex("a"), b: byIndex("b") };
  return (letter, index) =>
    known[letter].get(index) ?? {
      a: null,
      b: null,
      isSame: false,
      span: spanWith(page, letter, index - page[letter].prompt_length),
      [letter]: index,
    };
}

/**
 * @param {Page} page
 * @param {Letter} letter
 * @param {number} step
 */
function spanWith({ spans }, letter, step) {
  const key = letter === "a" ? "steps_a" : "steps_b";
  return spans.find(({ [key]: [start, end] }) => start <= step && step < end);
}

/**
 * Whether a pair is in a stretch that either side spells with several tokens.
 * @param {Pair} pair
 */
export function isFragment({ span }) {
  return !!span && [span.steps_a, span.steps_b].some(([start, end]) => end - start > 1);
}

/**
 * @param {Record<Letter, Trace>} traces
 * @param {Pair} pair
 * @returns {(Token | null)[]} A's, then B's.
 */
export function tokensOf(traces, pair) {
  return LETTERS.map((letter) => traces[letter].tokens[pair[letter] ?? -1] ?? null);
}

/**
 * Whether B's value less A's is a change in one thing. Entropy belongs to the step, whatever came there.
 * @param {Pair} pair
 * @param {Measure} measure
 */
function compares(pair, measure) {
  if (pair.isByStep) return pair.isSame || measure === MEASURES.entropy;
  return !!pair.span && (measure === MEASURES.logprob || !isFragment(pair));
}

/**
 * B's value less A's, over the pair's whole stretch. Null where either is unknown, or they do not compare.
 * @param {Record<Letter, Trace>} traces
 * @param {Pair} pair
 * @param {Measure} measure
 */
export function difference(traces, pair, measure) {
  if (!compares(pair, measure)) return null;
  const [a, b] =
    pair.span && measure === MEASURES.logprob
      ? [pair.span.logprob_a, pair.span.logprob_b]
      : tokensOf(traces, pair).map((token) => token && measure.value(token));
  return a === null || b === null ? null : b - a;
}

/**
 * A difference as text: a dash where the two do not compare.
 * @param {Record<Letter, Trace>} traces
 * @param {Pair} pair
 * @param {Measure} measure
 * @param {number} [digits]
 */
export function spelledDifference(traces, pair, measure, digits = measure.digits) {
  return compares(pair, measure) ? signed(difference(traces, pair, measure), digits) : NO_VALUE;
}

/**
 * "step 3", or "step 3 of A and step 4 of B".
 * @param {Record<Letter, Trace>} traces
 * @param {Pair} pair
 */
export function placeName(traces, pair) {
  const [a, b] = LETTERS.map((letter) => {
    const index = pair[letter];
    return index === null ? null : positionName(traces[letter], index);
  });
  return a && a === b ? a : [a && `${a} of A`, b && `${b} of B`].filter(Boolean).join(" and ");
}
