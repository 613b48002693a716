/**
 * What the search for the deciding step found: a sentence, and the answers' shares along the text.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Token } from "heatmap/lib/types.js"
 * @import { Outcomes, Point, Search } from "heatmap/pages/trace/outcomes/search.js"
 */
import { chip } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { counted } from "heatmap/lib/numbers.js";
import { printable, quoted } from "heatmap/lib/tokens.js";
import { named, shortName, spread, wholePercent } from "heatmap/pages/trace/outcomes/groups.js";
import { shareOf } from "heatmap/pages/trace/outcomes/search.js";

const CHARTED = 4;
const KEY_COLUMNS = 24;
const CONTEXT_TOKENS = 6;

/** The step of the one token that decided it, if the intervals support one. @param {Search} found */
export function decidingStep({ change }) {
  return change && change.to.step === change.from.step + 1 ? change.from.step : null;
}

/** @param {Point[]} points @param {string | null} key */
const answerOf = (points, key) =>
  points.flatMap(({ groups }) => groups).find((one) => one.key === key)?.answer ?? null;

/**
 * Long replies often begin alike, so each is named from the word where it leaves the most similar one.
 * @param {(string | null)[]} answers
 */
export function namesApart(answers) {
  const split = answers.map((answer) => answer?.split(" ") ?? []);
  return answers.map((answer, place) => {
    const words = split[place];
    if (answer === null || answer.length <= KEY_COLUMNS) return shortName(answer, KEY_COLUMNS);
    const partings = split.map((other) =>
      other === words ? 0 : words.findIndex((word, at) => word !== other[at] || at === words.length - 1),
    );
    const first = Math.max(...partings);
    return shortName(`${first ? "…" : ""}${words.slice(first).join(" ")}`, KEY_COLUMNS);
  });
}

/** The end of the text that is kept before a step. @param {Token[]} steps @param {number} step */
function lastWords(steps, step) {
  const kept = steps.slice(Math.max(0, step - CONTEXT_TOKENS), step).map(({ text }) => text);
  return `“${step > CONTEXT_TOKENS ? "…" : ""}${printable(kept.join("").trim()).replace(/\n/g, "↵")}”`;
}

/** @param {Point} point @param {Token[]} steps */
export function placeName({ step, isEnd }, steps) {
  return isEnd ? "at the end" : step ? `after ${lastWords(steps, step)}` : "at the start";
}

/**
 * @param {Search} found
 * @param {Outcomes} start
 * @param {Token[]} steps
 * @returns {Child[]}
 */
export function verdict(found, { answer, key, samples }, steps) {
  const [{ points, change }, step] = [found, decidingStep(found)];
  if (!change) {
    if (points.every((point) => shareOf(point, key).share === 1))
      return ["No step decided it. Every sample, from every step that was tried, gives ", named(answer), "."];
    return [
      `No step stands out. With ${counted(samples, "sample")}, the shares differ by no more than luck would explain.`,
    ];
  }
  const [before, after] = [change.from, change.to].map((point) =>
    wholePercent(shareOf(point, change.key).share),
  );
  const name = named(answerOf(points, change.key));
  if (step !== null) return ["After ", chip(steps[step]), ", ", name, ` goes from ${before} to ${after}.`];
  const [from, to] = [change.from, change.to].map((point) => html("bdi", {}, placeName(point, steps)));
  return ["No single token stands out, but ", name, ` goes from ${before} `, from, ` to ${after} `, to, "."];
}

/** What the verdict rests on. @param {Search} found @param {Outcomes} start */
export function evidence(found, { samples }) {
  const { change } = found;
  if (!change)
    return "A step is named only where two 95% intervals do not overlap. More samples make them narrower.";
  const [before, after] = [change.from, change.to].map((point) =>
    spread(shareOf(point, change.key).interval),
  );
  const later = change.to.isEnd ? ". At the end, the answer is certain" : ` and ${after} after`;
  const advice =
    decidingStep(found) === null
      ? "More samples may narrow it to a token."
      : "This is the largest change that was found.";
  return `With ${counted(samples, "sample")} a step, the 95% interval is ${before} before${later}. ${advice}`;
}

/**
 * @param {Search} found
 * @param {Outcomes} start
 * @param {Token[]} steps
 * @returns {import("heatmap/components/chart.js").ChartData}
 */
export function chartData(found, start, steps) {
  const [{ points, change }, step] = [found, decidingStep(found)];
  /** @type {Map<string | null, number>} */
  const totals = new Map();
  // One seed often gives the same sample from several steps, which does not make its answer common.
  for (const { key, count } of points.flatMap(({ groups }) => groups))
    if (count > 1) totals.set(key, (totals.get(key) ?? 0) + count);
  const common = [...totals].sort((a, b) => b[1] - a[1]);
  const keys = [
    ...new Set([start.key, ...(change ? [change.key] : []), ...common.map(([key]) => key)]),
  ].slice(0, CHARTED);
  const names = namesApart(keys.map((key) => answerOf(points, key)));
  return {
    series: keys.map((key, place) => ({
      label: names[place],
      values: points.map((point) => shareOf(point, key).share),
      intervals: points.map((point) => shareOf(point, key).interval),
    })),
    isShare: true,
    domain: [0, 1],
    xLabel: (index) => (points[index].isEnd ? "end" : String(points[index].step)),
    divider:
      change && step !== null ? { index: points.indexOf(change.to), label: quoted(steps[step]) } : undefined,
    describe(index) {
      const point = points[index];
      if (point.isEnd) return "With all of the text kept, the answer is this trace’s own.";
      const { share, interval } = shareOf(point, start.key);
      const own = `${wholePercent(share)} (${spread(interval)}) end as this trace does`;
      return `From step ${point.step}, ${placeName(point, steps)}: ${own}.`;
    },
  };
}
