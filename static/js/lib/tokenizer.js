/**
 * A model's tokenizer, through the API: from typed text to tokens, and from ids to their labels.
 *
 * @import { Token, Trace } from "heatmap/lib/types.js"
 *
 * @typedef {object} Place Where typed text would go.
 * @property {() => Token | undefined} before The token that it would follow.
 * @property {(text: string, signal?: AbortSignal) => Promise<Token[]>} split
 */
import { send } from "heatmap/lib/http.js";

/**
 * The place of one of a trace's tokens.
 * @param {Trace} trace
 * @param {() => number} index
 * @returns {Place}
 */
export function placeIn(trace, index) {
  return {
    before: () => trace.tokens[index() - 1],
    async split(text, signal) {
      // Only the server knows how it would split the text.
      if (trace.info?.server) return [];
      // All that matters of the earlier text is whether it has begun: SentencePiece adds a space at the start.
      const earlier = trace.tokens.slice(0, index()).findLast(({ special }) => !special) ?? trace.tokens[0];
      return tokensOf(trace, { prompt_token_ids: [earlier.token_id ?? 0], continuation: text }, signal);
    },
  };
}

/**
 * @param {Trace} trace
 * @param {number[]} ids
 */
export function tokensById(trace, ids) {
  return tokensOf(trace, { prompt_token_ids: [0], continuation_token_ids: ids });
}

/**
 * @param {Trace} trace
 * @param {object} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Token[]>}
 */
async function tokensOf({ info }, request, signal) {
  const body = { model: info?.model.alias, ...request };
  return (await send("POST", "/api/tokenize/", body, signal)).continuation_tokens;
}
