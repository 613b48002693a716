/**
 * A's token under B: with B's model, prompt and ablations, after A's own steps. Once the texts have
 * parted, B's stored numbers are those of another text, so the worker is asked.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Piece } from "heatmap/lib/types.js"
 * @import { Compared, Letter } from "heatmap/pages/compare/pairs.js"
 * @typedef {Piece & { token_id: number | null, logprob: number | null, rank: number | null }} Ranked
 */
import { get } from "heatmap/lib/http.js";
import { candidateAt } from "heatmap/lib/tokens.js";
import { ABSENT } from "heatmap/lib/window.js";

/**
 * Whether B lacks numbers of its own for this token of A after the same text.
 * @param {Compared} compared
 * @param {number | null} index
 */
export function hasParted({ traces: { a, b }, comparison }, index) {
  const { mode, first_divergence, first_step_a, first_step_b } = comparison;
  const end = first_divergence ?? first_step_a + b.tokens.length - b.prompt_length - first_step_b;
  return mode === "token_id" && index !== null && index - a.prompt_length >= end;
}

/**
 * The index in B of the place that a token of A has, or -1. The two must share a tokenizer.
 * @param {Compared} compared
 * @param {number} index
 */
export function placeInB({ traces: { a, b }, comparison, pairs }, index) {
  const step = index - a.prompt_length - comparison.first_step_a;
  if (step >= 0) return b.prompt_length + comparison.first_step_b + step;
  return pairs.find((pair) => pair.a === index)?.b ?? -1;
}

/**
 * A's token at `index`, then the rival if there is one, as `letter`'s model ranks them.
 * @param {Compared} compared
 * @param {Letter} letter
 * @param {{ index: number, rival?: number | null }} asked
 * @param {Waiting} waiting
 * @returns {Promise<Ranked[]>}
 */
export async function readUnder(compared, letter, { index, rival = null }, waiting) {
  const { a, [letter]: trace } = compared.traces;
  const ids = [a.tokens[index].token_id, ...(rival === null ? [] : [rival])];
  if (letter === "a" || !hasParted(compared, index - 1)) {
    const stored = await storedAt(compared, letter, letter === "a" ? index : placeInB(compared, index));
    const found = ids.flatMap((id) => stored.find(({ token_id }) => id !== null && token_id === id) ?? []);
    if (found.length === ids.length) return found;
  }
  const versus = rival === null ? "" : `&versus_token_id=${rival}`;
  return (await get(`/api/compare/token/?a=${a.id}&b=${trace.id}&token=${index}${versus}`, waiting)).tokens;
}

/**
 * The token that a trace has at `index`, then its candidates there, likeliest first.
 * @param {Compared} compared
 * @param {Letter} letter
 * @param {number} index
 * @returns {Promise<Ranked[]>}
 */
export async function storedAt({ traces, sources }, letter, index) {
  const { tokens, parts } = traces[letter];
  if ((tokens[index] ?? ABSENT) === ABSENT) return [];
  const list = parts.includes("candidates") ? (await sources[letter].part("candidates"))[index]?.model : null;
  const candidates = list?.probs.map((probability, place) => ({
    ...candidateAt(list, place),
    token_id: list.token_ids[place],
    logprob: Math.log(probability),
    rank: list.probs.indexOf(probability) + 1,
  }));
  return [tokens[index], ...(candidates ?? []).filter(({ logprob }) => Number.isFinite(logprob))];
}
