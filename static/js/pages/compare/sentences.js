/**
 * What became of a token, in words. `traces/compare/findings.py` says the same of the headline's.
 *
 * @import { Piece, Trace } from "heatmap/lib/types.js"
 * @import { Compared, Pair } from "heatmap/pages/compare/pairs.js"
 * @typedef {{ before: string, text: string, after: string }} InWord A token, and the rest of its word.
 */
import { chance, times } from "heatmap/lib/numbers.js";
import { label } from "heatmap/lib/tokens.js";
import { LETTERS, tokensOf } from "heatmap/pages/compare/pairs.js";

// In nats, as in `inference/compare/changes.py`.
export const NOTICEABLE = 0.005;
// As in `traces/compare/words.py`.
const REACH = 24;
const LETTER = String.raw`(?:(?![\u0e00-\u109f\u1780-\u17ff\u2e80-\u{10ffff}])[\p{L}\p{N}])`;
const [WORD_START, WORD_END] = [`^${LETTER}+`, `${LETTER}+$`].map((pattern) => new RegExp(pattern, "u"));

/**
 * A token's label, less the space before a word, which goes without saying.
 * @param {Piece} piece
 */
export function bareLabel(piece) {
  return label(piece).replace(/^␣(?=[^␣↵⇥]+$)/, "");
}

/**
 * @param {Trace} trace
 * @param {number} index
 * @returns {InWord}
 */
export function withinWord({ tokens }, index) {
  /** @param {number} start @param {number} end */
  const spelled = (start, end) =>
    tokens
      .slice(Math.max(0, start), end)
      .map((token) => (token.special ? " " : token.text))
      .join("");
  const own = spelled(index, index + 1);
  const before =
    WORD_START.test(own) &&
    spelled(index - REACH, index)
      .slice(-REACH)
      .match(WORD_END);
  const after =
    WORD_END.test(own) &&
    spelled(index + 1, index + REACH)
      .slice(0, REACH)
      .match(WORD_START);
  return { before: before ? before[0] : "", text: bareLabel(tokens[index]), after: after ? after[0] : "" };
}

/**
 * “Paris”, or the “ank” of “Frankfurt”.
 * @param {InWord} word
 */
export function quotedWord({ before, text, after }) {
  return before || after ? `the “${text}” of “${before}${text}${after}”` : `“${text}”`;
}

/**
 * A change in probability for a table, such as "×2.5" or "÷40".
 * @param {number} nats
 */
export function factor(nats) {
  return Math.abs(nats) < NOTICEABLE ? "same" : `${nats < 0 ? "÷" : "×"}${times(nats).replace(" times", "")}`;
}

/**
 * The rest of a sentence about one token, given its log-probability on each side.
 * @param {Compared["names"]} names
 * @param {number | null} a
 * @param {number | null} b
 */
export function fate(names, a, b) {
  if (a === null || b === null) return `has ${has(a)} ${names.a.where}, and ${has(b)} ${names.b.where}`;
  if (Math.abs(b - a) < NOTICEABLE) return `is equally likely on both sides, at ${chance(a)}`;
  const [verb, { where }] = b > a ? ["rises", names.b] : ["falls", names.a];
  return `${verb} from ${chance(a)} ${names.a.where} to ${chance(b)} ${names.b.where}, so it is ${times(b - a)} as likely ${where}`;
}

/** @param {number | null} logprob */
function has(logprob) {
  return logprob === null ? "no known probability" : chance(logprob);
}

/**
 * The answer to selecting a pair.
 * @param {Compared} compared
 * @param {Pair} pair
 */
export function pairSentence({ traces, names, comparison }, pair) {
  const [a, b] = tokensOf(traces, pair);
  const isLater = (pair.a ?? 0) - traces.a.prompt_length > (comparison.first_divergence ?? Infinity);
  const context = isLater ? " It follows a different text on each side." : "";
  if (pair.span) return `It ${fate(names, pair.span.logprob_a, pair.span.logprob_b)}.${context}`;
  if (!a || !b) {
    const [token, name] = a ? [a, names.a] : [b, names.b];
    return `It has ${has(token?.logprob ?? null)} ${name.where}. The other side has no token to compare it with.`;
  }
  if (pair.a === 0 && pair.b === 0 && a.logprob === null && b.logprob === null)
    return "Nothing comes before the first token, so the model made no prediction for it.";
  if (!pair.isSame) {
    const spell = bareLabel(a) === bareLabel(b) ? label : bareLabel;
    const [first, second] = [a, b].map(
      (token, side) => `“${spell(token)}” (${has(token.logprob)}) ${names[LETTERS[side]].where}`,
    );
    return `The texts differ here: ${first}, and ${second}.`;
  }
  return `It ${fate(names, a.logprob, b.logprob)}.${context}`;
}
