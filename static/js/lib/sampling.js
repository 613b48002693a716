/**
 * The sampler's arithmetic over a whole vocabulary, as `inference/decoding/sampling.py` has it.
 * A row of logits is sorted, so each filter keeps some number of leading places.
 *
 * @typedef {{ temperature: number, sample_top_k: number, top_p: number, min_p: number }} Settings
 * @typedef {ReturnType<typeof applySettings>} Sampled
 */

/**
 * How far each logit lies below the highest, ascending, from the answer of `logits/`.
 * @param {{ gaps: number[], tail: number[], tail_unit: number }} answer
 */
export function unpackGaps({ gaps, tail, tail_unit }) {
  const all = new Float64Array(gaps.length + tail.length);
  all.set(gaps);
  let units = 0;
  tail.forEach((step, offset) => {
    units += step;
    all[gaps.length + offset] = units * tail_unit;
  });
  return all;
}

/**
 * Temperature, then top-k, top-p and min-p, each on what the one before left.
 * @param {Float64Array} gaps
 * @param {Settings} settings
 */
export function applySettings(gaps, { temperature, sample_top_k, top_p, min_p }) {
  const size = gaps.length;
  const scale = temperature || 1;
  // Entry n is the weight of the first n places.
  const running = new Float64Array(size + 1);
  for (let place = 0; place < size; place++)
    running[place + 1] = running[place] + Math.exp(-gaps[place] / scale);

  let kept = size;
  /** @type {string[]} The filters that cut anything. */
  const cutBy = [];
  /** @param {string} filter @param {number} count */
  const keep = (filter, count) => {
    if (count < kept) cutBy.push(filter);
    kept = Math.min(kept, count);
  };
  if (temperature === 0) keep("greedy", 1);
  if (sample_top_k) keep("top-k", sample_top_k);
  if (top_p < 1) keep("top-p", 1 + countLeading(kept, (place) => running[place + 1] < top_p * running[kept]));
  if (min_p)
    keep(
      "min-p",
      countLeading(size, (place) => gaps[place] <= -scale * Math.log(min_p)),
    );

  const total = running[kept];
  let meanExponent = 0;
  for (let place = 1; place < kept; place++)
    meanExponent += ((running[place + 1] - running[place]) / total) * (gaps[place] / scale);
  /** @param {number} start @param {number} end */
  const weight = (start, end) =>
    end - start === 1 ? Math.exp(-gaps[start] / scale) : running[Math.max(start, end)] - running[start];
  return {
    size,
    kept,
    cutBy,
    entropy: Math.log(total) + meanExponent,
    /** The sampler's probability of the places from `start` up to `end`. @type {typeof weight} */
    share: (start, end) => weight(start, Math.min(end, kept)) / total,
    /** The same with no filter. @type {typeof weight} */
    uncutShare: (start, end) => weight(start, end) / running[size],
    /** A place, drawn at random. */
    draw() {
      const target = Math.random() * total;
      return countLeading(kept - 1, (place) => running[place + 1] <= target);
    },
  };
}

/**
 * How many of the first `count` places pass a test that fails from some place on.
 * @param {number} count
 * @param {(place: number) => boolean} passes
 */
function countLeading(count, passes) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}
