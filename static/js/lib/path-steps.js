/**
 * The steps of path patching, from the output back, as a link spells them: "logits_q-9.6-9.9_v-8.6".
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Query } from "heatmap/lib/sources.js"
 * @typedef {{ heads: string[], input: string | null }} PathStep Receivers such as "9.6". With none, the output.
 * @typedef {{ clean: number, corrupted: number, values: number[][] }} Patching
 */
import { joinedWithAnd } from "heatmap/lib/wording.js";

/** @type {Record<string, string>} */
export const INPUTS = { q: "queries", k: "keys", v: "values" };
/** @type {PathStep} */
export const OUTPUT = { heads: [], input: null };
// Each step is a sweep, which opening a link starts.
export const MOST_STEPS = 8;

const STEP = /^(logits|[qkv](-\d+\.\d+)+)$/;

/** @param {string} head */
export const layerOf = (head) => Number.parseInt(head, 10);

/** @param {string[]} heads */
export const inOrder = (heads) =>
  [...new Set(heads)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));

/**
 * @param {string | null} text
 * @returns {PathStep[]}
 */
export function readSteps(text) {
  const spelled = (text ?? "").split("_").filter((step) => STEP.test(step));
  return spelled.slice(0, MOST_STEPS).map((step) => {
    const [input, ...heads] = step.split("-");
    return heads.length ? { heads: inOrder(heads), input } : OUTPUT;
  });
}

/** @param {PathStep[]} steps */
export function spellSteps(steps) {
  return steps.map(({ heads, input }) => (input ? [input, ...heads].join("-") : "logits")).join("_") || null;
}

/**
 * Such as "the queries of 9.6 and 9.9".
 * @param {PathStep} step
 */
export function receiversName({ heads, input }) {
  return input ? `the ${INPUTS[input]} of ${joinedWithAnd(heads)}` : "the output";
}

/**
 * Whether the heads of a layer lie before any of the step's receivers.
 * @param {PathStep | undefined} step
 * @param {number} layer
 */
export function canSend(step, layer) {
  return !step?.input || step.heads.some((head) => layer < layerOf(head));
}

/**
 * Lets a query have a `path`. It then gives the last step's sweep, with every step's in `trail`.
 * @param {(subject: string, query: Query, waiting: Waiting) => Promise<any>} fetchSweep
 */
export function alongPath(fetchSweep) {
  /** @param {string} subject @param {Query} query @param {Waiting} waiting */
  return async (subject, { path, ...query }, waiting) => {
    const trail = [];
    for (const { heads, input } of readSteps(String(path))) {
      const to = input ? { to: heads.join(","), input } : { to: "logits" };
      trail.push(await fetchSweep(subject, { ...query, ...to }, waiting));
    }
    return { ...(trail.at(-1) ?? (await fetchSweep(subject, query, waiting))), trail };
  };
}
