/**
 * The spans of an influence sweep: which unit to ask for, and how to group them for a reader.
 *
 * @import { Info, Trace } from "heatmap/lib/types.js"
 * @typedef {"token" | "word" | "sentence" | "message"} Unit
 * @typedef {{ start: number, end: number, text: string, effect: number, by: Unit }} Span
 */

/** @type {Unit[]} */
export const UNITS = ["token", "word", "sentence", "message"];
// Floating-point operations that two processor cores do in a few seconds.
const BUDGET = 8e11;
/** @type {[Unit, number][]} */
const TOKENS_PER_SPAN = [
  ["word", 1.3],
  ["sentence", 18],
];
const NEAREST_WORDS = 2;

/**
 * The finest unit that answers in a few seconds. Each span costs a pass over the tokens after it.
 * @param {Trace & { info: Info }} trace
 * @param {number} token
 * @param {{ start: number, end: number }} [stretch]
 * @returns {Unit}
 */
export function finestUnit({ info: { shape } }, token, { start, end } = { start: 0, end: token }) {
  const perToken = shape ? 24 * shape.num_layers * shape.hidden_dim ** 2 : 0;
  const cost = (end - start) * (token - (start + end) / 2) * perToken;
  return TOKENS_PER_SPAN.find(([, length]) => cost / length <= BUDGET)?.[0] ?? "message";
}

/** @param {Span} span */
export function isSplittable({ by, start, end }) {
  return (by === "sentence" || by === "message") && end - start > 1;
}

/**
 * The prompt's spans, most supportive first; those of the model's own text; and the words just before the token.
 * @param {Span[]} spans In the text's order.
 * @param {Trace} trace
 * @param {number} token
 */
export function groupSpans(spans, { prompt_length }, token) {
  /** @type {Span[]} */
  const nearest = [];
  for (const span of spans.toReversed().slice(0, NEAREST_WORDS)) {
    const isWord = span.by === "token" || span.by === "word";
    if (isWord && span.end === (nearest[0]?.start ?? token)) nearest.unshift(span);
  }
  const rest = spans.filter((span) => !nearest.includes(span));
  // A prompt of a word or two is all that there is to tell of.
  if (!rest.length) return { prompt: spans.toSorted(bySupport), output: [], nearest: [] };
  const prompt = rest.filter(({ start }) => start < prompt_length).sort(bySupport);
  return { prompt, output: rest.filter(({ start }) => start >= prompt_length), nearest };
}

/** @type {(a: Span, b: Span) => number} */
const bySupport = (a, b) => b.effect - a.effect;
