/**
 * Colour scales. A scale turns a value into the class of a swatch, and `css/theme.css` gives each
 * class a fill and an ink that is readable on it. `heat` is for surprise, `tone` for amounts and
 * `diff` for differences.
 *
 * @import { Token } from "heatmap/lib/types.js"
 *
 * @typedef {object} Scale
 * @property {string} title
 * @property {(value: number | null | undefined) => string} swatch "unknown" where there is no value.
 * @property {string[]} swatches In the legend's order.
 * @property {string[]} edges The labels of the boundaries between swatches.
 *
 * @typedef {{ label: string, scale: Scale, value: (token: Token) => number | null }} ColourMode
 */
import { brief, range, whole } from "heatmap/lib/numbers.js";

/** @param {string} family @param {number} count */
const swatchesOf = (family, count) => range(0, count).map((level) => `${family}-${level}`);
/** @param {number} share */
const shortPercent = (share) => `${brief(share * 100)}%`;

const ROUND_SIZES = [0.01, 0.1, 1, 10, 100].flatMap((power) => [power, 2 * power, 5 * power]);
const HEAT = swatchesOf("heat", 8);
export const TONES = swatchesOf("tone", 8);
const DIFFS = swatchesOf("diff", 9);

/**
 * Steps between fixed edges, which rise or fall. A value on an edge takes the swatch before it.
 * @param {string} title
 * @param {string[]} swatches
 * @param {number[]} edges
 * @param {(edge: number) => string} format
 * @returns {Scale}
 */
export function steppedScale(title, swatches, edges, format) {
  const direction = Math.sign(edges[edges.length - 1] - edges[0]) || 1;
  return {
    title,
    swatches,
    edges: edges.map(format),
    swatch: (value) =>
      value == null ? "unknown" : swatches[edges.filter((edge) => (value - edge) * direction > 0).length],
  };
}

/**
 * Even steps from `low` to `high`.
 * @param {string} title
 * @param {number} low
 * @param {number} high
 * @param {{ format?: (edge: number) => string, log?: boolean }} [options] `log` needs `low` above 0.
 */
export function amountScale(title, low, high, { format = brief, log = false } = {}) {
  const shares = range(1, TONES.length).map((level) => level / TONES.length);
  const edges = shares.map((share) => (log ? low * (high / low) ** share : low + (high - low) * share));
  return steppedScale(title, TONES, edges, format);
}

/**
 * Logarithmic steps over the sizes that occur, down to a thousandth of the largest.
 * @param {string} title
 * @param {number[]} sizes
 */
export function sizeScale(title, sizes) {
  const high = sizes.reduce((most, size) => Math.max(most, size), 0) || 1;
  const low = sizes.reduce((least, size) => (size > 0 ? Math.min(least, size) : least), high / 2);
  /** @param {number} edge */
  const format = (edge) => brief(Number(edge.toPrecision(2)));
  return amountScale(`${title}, in logarithmic steps`, Math.max(low, high / 1000), high, {
    format,
    log: true,
  });
}

/**
 * A fixed scale for probabilities and weights, finer near 0 where most of them lie.
 * @param {string} title
 */
export function shareScale(title) {
  return steppedScale(title, TONES, [0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.75], shortPercent);
}

/**
 * Orange below zero and blue above.
 * @param {string} title
 * @param {number[]} above The four edges above zero, which those below mirror.
 * @param {(edge: number) => string} [format]
 */
export function divergingScale(title, above, format = brief) {
  return steppedScale(title, DIFFS, [...above.map((edge) => -edge).reverse(), ...above], format);
}

/**
 * A diverging scale with round edges, whose strongest colour `largest` reaches.
 * @param {string} title
 * @param {number} largest
 */
export function roundDivergingScale(title, largest) {
  const top = Math.max(
    4,
    ROUND_SIZES.findLastIndex((size) => size < largest * 0.8),
  );
  return divergingScale(
    title,
    [4, 2, 1, 0].map((down) => ROUND_SIZES[top - down]),
  );
}

/** @type {Record<string, ColourMode>} */
export const COLOUR_MODES = {
  probability: {
    label: "Probability",
    scale: steppedScale("Probability", HEAT, [0.75, 0.5, 0.25, 0.1, 0.03, 0.01, 0.001], shortPercent),
    value: (token) => (token.logprob === null ? null : Math.exp(token.logprob)),
  },
  surprisal: {
    label: "Surprisal",
    scale: steppedScale("Surprisal, nats", HEAT, [1.5, 3, 4.5, 6, 7.5, 9, 10.5], brief),
    value: (token) => (token.logprob === null ? null : -token.logprob),
  },
  entropy: {
    label: "Entropy",
    scale: steppedScale("Entropy, nats", HEAT, [1, 2, 3, 4, 5, 6, 7], brief),
    value: (token) => token.entropy,
  },
  rank: {
    label: "Rank",
    scale: steppedScale(
      "Rank, up to",
      [0, 2, 4, 6, 7].map((level) => HEAT[level]),
      [1, 10, 100, 1000],
      whole,
    ),
    value: (token) => token.rank,
  },
  relative: {
    label: "Relative to top choice",
    scale: steppedScale(
      "Share of the top choice",
      HEAT,
      [0.99, 0.75, 0.5, 0.25, 0.1, 0.03, 0.01],
      shortPercent,
    ),
    value: ({ logprob, top_logprob }) =>
      logprob === null || top_logprob === null ? null : Math.exp(logprob - top_logprob),
  },
};

/**
 * The swatch of tokens that are drawn as one: that of the most surprising among them.
 * What a schema dictated is no surprise, whatever its number.
 * @param {ColourMode} mode
 * @param {Token[]} tokens
 */
export function hottestSwatch({ scale, value }, tokens) {
  const chosen = tokens.filter((token) => !token.dictated);
  if (tokens.length && !chosen.length) return "dictated";
  const levels = chosen.map((token) => scale.swatches.indexOf(scale.swatch(value(token))));
  return scale.swatches[Math.max(...levels)] ?? "unknown";
}
