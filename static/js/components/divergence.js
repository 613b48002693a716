/**
 * What the divergence of two traces and that of a study both show.
 *
 * @import { Piece } from "heatmap/lib/types.js"
 * @typedef {Piece & { token_id: number, a: number | null, b: number }} ComparedToken
 */
import { about, chip } from "heatmap/components/controls.js";
import { bar, table } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { percent } from "heatmap/lib/numbers.js";
import { steppedScale, TONES } from "heatmap/lib/scales.js";

// It is fixed, so that two comparisons can be set side by side.
export const KL_SCALE = steppedScale(
  "Divergence (KL), nats",
  TONES,
  [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3],
  String,
);

/**
 * A divergence, to two significant digits.
 * @param {number} kl
 */
export function nats(kl) {
  return kl < 0.00005 ? "0" : kl.toFixed(Math.min(4, Math.max(2, 1 - Math.floor(Math.log10(kl)))));
}

/**
 * A sentence with a divergence in it, and its explanation one click away.
 * @param {string} sentence
 * @param {boolean} isLowerBound
 */
export function explained(sentence, isLowerBound) {
  const more = [
    "The Kullback–Leibler (KL) divergence compares the probabilities that two models give to every possible",
    "next token. It is 0 when they agree exactly. For scale, on a small model 8-bit weights give about 0.002,",
    "4-bit weights 0.05 to 0.1, and a missing system message about 0.2. Use it to find where two models part.",
    "It does not say which of them is better.",
    isLowerBound &&
      "Only the first model’s likeliest tokens are known here, so the true value is at least this.",
  ];
  return about(sentence, more.filter(Boolean).join(" "));
}

/**
 * Each side's probabilities for the tokens that either finds likeliest.
 * @param {ComparedToken[]} candidates
 * @param {Piece} own The token that the text has there.
 */
export function distributions(candidates, own) {
  /** @param {number | null} probability */
  const cell = (probability) =>
    probability === null ? "not listed" : [percent(probability), bar(probability)];
  const rows = candidates.map((one) => {
    const isOwn = own.bytes ? one.bytes === own.bytes : one.token === own.token;
    return [[chip(one), isOwn && html("span", { class: "hint" }, " in the text")], cell(one.a), cell(one.b)];
  });
  return table(["Next token", "In A", "In B"], rows);
}
