/**
 * Which spans stand out as a sentence's sources. Any text lifts a sentence a little, so each span is judged
 * against the others. docs/numbers.md states the rule.
 *
 * @typedef {{ total: number, effects: number[], alone: number[] }} Measured The lists are by span, in nats.
 * @typedef {"alone" | "effects"} Measure
 */

/** @type {Measure[]} */
export const MEASURES = ["alone", "effects"];
// In nats: a factor of 20.
const LEAST_LEAD = 3;
// A text that stays very unlikely moves by more, whatever is deleted.
const SHARE_OF_SURPRISE = 1 / 5;
const SHARE_OF_BEST = 1 / 2;

/**
 * How far each value is above the lower median of the others, or above 0 if that is higher.
 * @param {number[]} values
 */
export function leads(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = Math.floor((values.length - 2) / 2);
  return values.map((value) => {
    const typical = sorted[value <= sorted[middle] ? middle + 1 : middle];
    return value - Math.max(0, middle < 0 ? 0 : typical);
  });
}

/**
 * The places of the spans that stand out by either measure, the strongest first.
 * @param {Measured} measured
 */
export function standingOut(measured) {
  const least = Math.max(LEAST_LEAD, -measured.total * SHARE_OF_SURPRISE);
  const [alone, effects] = MEASURES.map((measure) => leads(measured[measure]));
  const strengths = alone.map((lead, place) => Math.max(lead, effects[place]));
  const best = strengths.reduce((most, lead) => Math.max(most, lead), 0);
  return [...strengths.keys()]
    .filter((place) => strengths[place] >= Math.max(least, best * SHARE_OF_BEST))
    .sort((a, b) => strengths[b] - strengths[a]);
}

/**
 * The numbers of a phrase, from those of its tokens.
 * @param {Measured[]} tokens
 * @returns {Measured}
 */
export function summed(tokens) {
  /** @param {(token: Measured) => number} read */
  const sum = (read) => tokens.reduce((total, token) => total + read(token), 0);
  /** @param {Measure} measure */
  const bySpan = (measure) => tokens[0][measure].map((_, place) => sum((token) => token[measure][place]));
  return { total: sum(({ total }) => total), effects: bySpan("effects"), alone: bySpan("alone") };
}
