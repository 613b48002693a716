/**
 * The spans of an influence sweep: which unit to ask for, and how to rank them for a reader.
 *
 * @import { Info, Trace } from "heatmap/lib/types.js"
 * @typedef {"token" | "word" | "sentence" | "message"} Unit
 * @typedef {object} Span
 * @property {number} start
 * @property {number} end
 * @property {string} text
 * @property {number} effect
 * @property {number | null} [support]
 * @property {Unit} by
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
// In nats. Less changes a probability by under a twentieth.
export const NOTABLE = 0.05;
const MOST_LEADING = 3;
const MOST_OPPOSING = 2;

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
 * What a span is ranked and coloured by. Against a rival, or where its support is unknown, that is its effect.
 * @param {Span} span
 */
export function weight({ support, effect }) {
  return support ?? effect;
}

/**
 * The `count` spans that support the token most, and then those that work against it most.
 * @param {Span[]} spans
 * @param {number} count
 */
export function ranked(spans, count) {
  const sorted = spans.toSorted((a, b) => weight(b) - weight(a));
  const opposing = sorted.slice(count).filter((span) => weight(span) <= -NOTABLE);
  return [...sorted.slice(0, count), ...opposing.slice(-MOST_OPPOSING)];
}

/**
 * The spans that a headline names, strongest first. A word that occurs twice is named once.
 * @param {Span[]} spans
 */
export function leading(spans) {
  const notable = ranked(spans, spans.length).filter((span) => weight(span) >= NOTABLE);
  const texts = notable.map(({ text }) => text.trim());
  return notable.filter((_, place) => texts.indexOf(texts[place]) === place).slice(0, MOST_LEADING);
}
