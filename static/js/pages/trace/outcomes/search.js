/**
 * Finding the step that decided an answer. The search depends only on the trace and the samples, so whoever
 * has the link asks the same questions, and gets the answers that were kept.
 *
 * @import { Token } from "heatmap/lib/types.js"
 *
 * @typedef {object} Group
 * @property {string | null} answer
 * @property {string | null} key
 * @property {number} count
 * @property {[number, number]} interval
 * @property {number[]} seeds
 * @property {string} example
 *
 * @typedef {{ step: number, groups: Group[], isEnd?: boolean }} Point
 *   The end is not sampled: with all of the text kept, the answer is the trace's own.
 *
 * @typedef {object} Outcomes
 * @property {string | null} answer
 * @property {string | null} key
 * @property {number} samples
 * @property {number} temperature
 * @property {Point[]} steps
 * @property {number[]} suggested_steps
 *
 * @typedef {{ from: Point, to: Point, key: string | null, size: number }} Change Of one answer's share.
 * @typedef {{ points: Point[], change: Change | null }} Search
 */

export const MOST_ROUNDS = 8;
export const STEPS_PER_ROUND = 3;
// The square of the normal quantile of a 95% interval.
const Z_SQUARED = 3.841459;

/**
 * @param {Point} point
 * @param {string | null} key
 * @returns {{ share: number, interval: [number, number] }}
 */
export function shareOf({ groups, isEnd }, key) {
  const total = groups.reduce((sum, { count }) => sum + count, 0);
  const group = groups.find((one) => one.key === key);
  if (group) return { share: group.count / total, interval: group.interval };
  // Wilson's interval for a count of zero.
  return { share: 0, interval: [0, isEnd ? 0 : Z_SQUARED / (total + Z_SQUARED)] };
}

/**
 * The largest change between two points whose intervals do not overlap. It is told by the trace's own answer
 * if that is one of those that change, and otherwise by one that gains.
 * @param {Point} from
 * @param {Point} to
 * @param {string | null} ownKey
 * @returns {Change | null}
 */
function supportedChange(from, to, ownKey) {
  const keys = new Set([...to.groups, ...from.groups].map(({ key }) => key));
  const changes = [...keys].flatMap((key) => {
    const [before, after] = [shareOf(from, key), shareOf(to, key)];
    const isApart = before.interval[1] < after.interval[0] || after.interval[1] < before.interval[0];
    return isApart ? [{ key, gain: after.share - before.share }] : [];
  });
  if (!changes.length) return null;
  changes.sort((a, b) => b.gain - a.gain);
  const { key } = changes.find((one) => one.key === ownKey) ?? changes[0];
  return { from, to, key, size: Math.max(...changes.map(({ gain }) => Math.abs(gain))) };
}

/**
 * Both sides of the least likely token in a stretch, and its middle, so that each round at least halves it.
 * @param {Change} change
 * @param {Token[]} steps
 */
function stepsWithin({ from, to }, steps) {
  let open = from.step;
  for (let step = from.step; step < to.step; step++)
    if ((steps[step].logprob ?? -Infinity) < (steps[open].logprob ?? -Infinity)) open = step;
  const inside = new Set([open, open + 1, Math.floor((from.step + to.step) / 2)]);
  return [...inside].filter((step) => from.step < step && step < to.step).sort((a, b) => a - b);
}

/**
 * @param {Outcomes} start Those of step 0.
 * @param {Token[]} steps
 * @param {boolean} hasEnded Whether the last step ended the text, so that no sample would go on from there.
 * @param {(steps: number[], narrowed: Change | null) => Promise<Outcomes>} sample
 * @returns {Promise<Search>} `change` is one token's if its points are neighbouring steps.
 */
export async function search(start, steps, hasEnded, sample) {
  const { answer, key, suggested_steps } = start;
  /** @type {Group} */
  const own = { answer, key, count: 1, interval: [1, 1], seeds: [], example: "" };
  const points = [...start.steps, ...(hasEnded ? [{ step: steps.length, groups: [own], isEnd: true }] : [])];
  /** @type {Change | null} */
  let change = null;
  let wanted = suggested_steps;
  for (let round = 0; round <= MOST_ROUNDS; round++) {
    if (wanted.length) points.push(...(await sample(wanted, change)).steps);
    points.sort((a, b) => a.step - b.step);
    const changes = points.slice(1).flatMap((to, place) => supportedChange(points[place], to, key) ?? []);
    const [largest] = changes.sort((a, b) => b.size - a.size);
    // A change may be spread over a stretch, so that none of its parts stands out.
    if (!largest) {
      change ??= supportedChange(points[0], points[points.length - 1], key);
      break;
    }
    change = largest;
    wanted = stepsWithin(change, steps);
    if (!wanted.length) break;
  }
  return { points, change };
}
