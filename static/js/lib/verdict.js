/**
 * What a token's numbers mean, in plain words.
 *
 * @import { Choice, Distribution, Token, Trace } from "heatmap/lib/types.js"
 */
import { chance, ordinal, percent, range } from "heatmap/lib/numbers.js";
import { label } from "heatmap/lib/tokens.js";

const SURPRISING = Math.log(0.03);
const DOUBTFUL = Math.log(0.5);
const FEWEST_SURPRISES = 5;
const UNSURE = 0.25;

/**
 * The candidates on the same basis as the trace's own numbers.
 * @param {Trace} trace
 * @param {Choice | undefined} choice
 * @returns {Distribution | undefined}
 */
export function mainDistribution({ info }, choice) {
  return info ? choice?.[info.basis] : undefined;
}

/**
 * One sentence on who is behind this token: the model, the sampler, a schema or the user.
 * @param {Trace} trace
 * @param {number} index
 * @param {Choice} [choice]
 */
export function verdict(trace, index, choice) {
  const { tokens, prompt_length, info } = trace;
  const { logprob, rank, top_logprob, forced } = tokens[index];
  const underSchema = schemaVerdict(tokens[index], choice);
  if (underSchema && !forced) return underSchema;
  if (underSchema) return `${origin(trace, index - prompt_length)}. ${underSchema}`;
  if (logprob === null) {
    const isFirst = index === 0 && (prompt_length > 0 || !(info?.source || info?.server));
    return isFirst
      ? "The first token has no prediction, as nothing came before it."
      : `The ${info?.server ? "server" : "file"} gives no probability for this token.`;
  }
  const probability = Math.exp(logprob);
  if (rank === null) return `The model gave this ${percent(probability)}; its rank is unknown.`;

  const standing = `${rank === 1 ? "first" : ordinal(rank)} choice, at ${percent(probability)}`;
  if (index < prompt_length) return `Part of the prompt. It would have been the model’s ${standing}.`;
  if (forced) return `${origin(trace, index - prompt_length)}. It was the model’s ${standing}.`;
  if (rank === 1)
    return `The model’s ${standing}${probability < UNSURE ? ", among many that it found likely" : ""}.`;

  const first = top_logprob === null ? "" : `, where its first had ${percent(Math.exp(top_logprob))}`;
  if (info?.source && !info.params) return `The model’s ${standing}${first}.`;
  const isPenalised = info?.params?.temperature === 0 || choice?.processed?.selected_rank === 1;
  const cause = isPenalised ? `${adjustment(info?.params)} doing` : "The sampler’s luck";
  return `${cause}: this was the model’s ${standing}${first}.`;
}

/**
 * A token's share of what the model gave to all the legal ones.
 * @param {Token} token
 */
export function amongAllowed({ logprob, allowed }) {
  return logprob === null || !allowed ? null : Math.min(1, Math.exp(logprob) / allowed);
}

/**
 * Null where the schema changed nothing.
 * @param {Token} token
 * @param {Choice} [choice]
 */
function schemaVerdict(token, choice) {
  const { dictated, wanted, logprob, top_logprob } = token;
  const first = wanted && `The model wanted “${label({ token: wanted })}” (${chance(top_logprob)})`;
  if (dictated) {
    const own = logprob === null ? "" : ` The model gave it ${chance(logprob)}.`;
    return `Dictated by the schema.${first ? ` ${first}, and gave this ${chance(logprob)}.` : own}`;
  }
  if (!first) return null;
  const [share, rank] = [amongAllowed(token), choice?.legal?.selected_rank ?? 1];
  const among = share === null ? "" : `, and ${percent(share)} among the allowed tokens`;
  const place = rank > 1 ? `, where it was ${ordinal(rank)}` : "";
  return `${first}, which the schema rules out. This had ${chance(logprob)} under the model${among}${place}.`;
}

/**
 * How a token that this trace's sampler did not draw came to be here. An earlier trace may have sampled it.
 * @param {Trace} trace
 * @param {number} step
 */
function origin({ info, branch_step }, step) {
  if (info?.params?.continuation != null || info?.params?.continuation_token_ids != null)
    return "Part of the text that was scored";
  if (branch_step == null) return "Given to the model, not sampled in this run";
  return step < branch_step
    ? "Kept from the trace that this one branched from"
    : "Put here by a user, not sampled";
}

/**
 * What can make the sampler rank tokens differently from the model.
 * @param {Record<string, unknown> | null | undefined} params
 */
function adjustment(params) {
  const inUse = [
    params?.logit_bias && "logit bias",
    params?.repetition_penalty !== 1 && "repetition penalty",
    params?.presence_penalty && "presence penalty",
    params?.frequency_penalty && "frequency penalty",
  ];
  return `The ${inUse.filter(Boolean).join("’s or the ") || "sampler"}’s`;
}

/**
 * The next of the answer's least likely tokens, going round past the end: all those under 3%, or if it has
 * none, the least likely few under 50%. Of a long text, `next_surprise` is the first in another window.
 * @param {Trace} trace
 * @param {number} from
 * @returns {number | null} Null if no token is a surprise.
 */
export function nextSurprise({ tokens, prompt_length, next_surprise }, from) {
  /** @param {number} index */
  const logprob = (index) => (tokens[index].dictated ? 0 : (tokens[index].logprob ?? Infinity));
  const doubtful = range(prompt_length, tokens.length).filter((index) => logprob(index) < DOUBTFUL);
  let surprises = doubtful.filter((index) => logprob(index) < SURPRISING);
  if (!surprises.length && next_surprise === null) {
    const least = doubtful.sort((a, b) => logprob(a) - logprob(b)).slice(0, FEWEST_SURPRISES);
    surprises = least.sort((a, b) => a - b);
  }
  return surprises.find((index) => index > from) ?? next_surprise ?? surprises[0] ?? null;
}
