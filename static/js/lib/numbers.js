export const UNKNOWN = "unknown";
export const NO_VALUE = "–";

/**
 * A probability, with enough digits that it never rounds to a false 0% or 100%.
 * @param {number | null | undefined} probability
 */
export function percent(probability) {
  if (probability == null) return UNKNOWN;
  const value = probability * 100;
  if (value === 0 || value === 100) return `${value}%`;
  if (value > 99.95) return ">99.9%";
  if (value >= 1) return `${value.toFixed(1)}%`;
  return value >= 0.0001 ? `${value.toPrecision(2)}%` : "<0.0001%";
}

/**
 * A log-probability as a percentage.
 * @param {number | null} logprob
 */
export function chance(logprob) {
  return percent(logprob === null ? null : Math.exp(logprob));
}

/**
 * A log-probability as a percentage that keeps its digits however small it is, such as 3.2×10⁻⁷%.
 * @param {number} logprob
 */
export function exactChance(logprob) {
  const power = logprob / Math.LN10 + 2;
  if (power >= -3) return chance(logprob);
  const [digits, carry] = (10 ** (power - Math.floor(power))).toExponential(1).split("e");
  return `${digits}×10⁻${superscript(-Math.floor(power) - Number(carry))}%`;
}

/**
 * The ratio of two probabilities, larger over smaller, such as "50 times".
 * @param {number} nats The difference of their logarithms.
 */
export function times(nats) {
  const power = Math.abs(nats) / Math.LN10;
  if (power >= 6) {
    const [digits, carry] = (10 ** (power % 1)).toExponential(1).split("e");
    return `${digits}×10${superscript(Math.floor(power) + Number(carry))} times`;
  }
  const ratio = 10 ** power;
  return `${ratio.toLocaleString("en", { maximumSignificantDigits: ratio < 1.1 ? 3 : 2 })} times`;
}

/**
 * How one token's probability stands to another's, such as "28 times as likely" or "3.1 times less likely".
 * @param {number} nats The first's log-probability, less the other's.
 */
export function asLikely(nats) {
  if (Math.abs(nats) < 0.005) return "about as likely";
  return `${times(nats)} ${nats > 0 ? "as" : "less"} likely`;
}

/**
 * The words that set that beside the other token's name.
 * @param {number} nats
 */
export function asLikelyAs(nats) {
  return `${asLikely(nats)} ${nats <= -0.005 ? "than" : "as"}`;
}

/** @param {number} exponent */
function superscript(exponent) {
  return String(exponent).replace(/\d/g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[Number(digit)]);
}

/**
 * @param {number | null | undefined} value
 * @param {number} [digits]
 */
export function decimal(value, digits = 3) {
  if (value == null) return UNKNOWN;
  const text = value.toFixed(digits);
  return Number(text) === 0 ? text.replace("-", "") : text.replace("-", "−");
}

/**
 * @param {number | null | undefined} value
 * @param {number} [digits]
 */
export function signed(value, digits = 3) {
  const text = decimal(value, digits);
  return Number(text) > 0 ? `+${text}` : text;
}

/**
 * Three significant digits, for axes and legends.
 * @param {number} value
 */
export function brief(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 }).replace("-", "−");
}

/** @param {number | null | undefined} value */
export function whole(value) {
  return value == null ? UNKNOWN : value.toLocaleString("en");
}

/**
 * Such as "1 case" or "1,200 cases".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const ORDINALS = new Intl.PluralRules("en", { type: "ordinal" });
/** @type {Record<string, string>} */
const SUFFIXES = { one: "st", two: "nd", few: "rd" };

/** @param {number} rank */
export function ordinal(rank) {
  return `${whole(rank)}${SUFFIXES[ORDINALS.select(rank)] ?? "th"}`;
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/**
 * The whole numbers from `start` up to, and not including, `end`.
 * @param {number} start
 * @param {number} end
 */
export function range(start, end) {
  return Array.from({ length: Math.max(0, end - start) }, (_, offset) => start + offset);
}

/**
 * About `count` round values that cover `low` to `high`, the first and last at or beyond them.
 * @param {number} low
 * @param {number} high
 * @param {number} count
 */
export function ticks(low, high, count) {
  const rough = (high - low || 1) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  const last = Math.max(first + 1, Math.ceil(high / step));
  return range(first, last + 1).map((multiple) => Number((multiple * step).toPrecision(12)));
}
