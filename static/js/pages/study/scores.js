/**
 * Beside the finding: each variant's accuracy and how far the best one leads, or what else the study measures.
 *
 * @import { Comparison, Context, Panel, Study } from "heatmap/pages/study/types.js"
 */
import { intervalPlot } from "heatmap/components/interval-plot.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { find, html, onWidthChange, setChildren } from "heatmap/lib/dom.js";
import { brief, decimal, percent, signed, ticks, whole } from "heatmap/lib/numbers.js";
import { printable } from "heatmap/lib/tokens.js";

const SHARE_MARKS = [0, 0.25, 0.5, 0.75, 1];

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createScores({ study }) {
  const element = find("#scores");
  const update = () => setChildren(element, draw(study, element.clientWidth));
  onWidthChange(element, update);
  return {
    element,
    update,
    figures: (width) => [{ name: "The finding", title: study.headline, pictures: draw(study, width) }],
  };
}

/**
 * @param {Study} study
 * @param {number} width
 */
function draw(study, width) {
  if (study.expected !== null) return [accuracies(study, width), ...leads(study, width)];
  return [study.labels.length ? choices(study) : perplexities(study)];
}

/**
 * @param {Study} study
 * @param {number} width
 */
function accuracies({ summary }, width) {
  const estimates = summary.variants.map(
    ({ name, accuracy, accuracy_interval: interval, correct, scored }) => ({
      name,
      value: accuracy,
      interval,
      text: accuracy === null ? "no rows" : percent(accuracy),
      note: interval ? `${whole(correct)} of ${whole(scored)} · ${between(interval, decimal)}` : "",
    }),
  );
  const axis = { marks: SHARE_MARKS, format: (/** @type {number} */ mark) => `${mark * 100}%` };
  return titled(heading("Accuracy", "with its 95% interval"), intervalPlot(estimates, axis, width));
}

/**
 * The most accurate variant against each other one, on the cases that both scored.
 * @param {Study} study
 * @param {number} width
 */
function leads({ summary: { variants, comparisons } }, width) {
  const accuracies = variants.map(({ accuracy }) => accuracy ?? -1);
  const best = accuracies.indexOf(Math.max(...accuracies));
  const estimates = comparisons
    .filter(({ a, b }) => a === best || b === best)
    .map((pair) => {
      const [low, high] = pair.difference_interval;
      const isB = pair.b === best;
      /** @type {[number, number]} */
      const interval = isB ? [low, high] : [-high, -low];
      const value = isB ? pair.difference : -pair.difference;
      const name = `over ${variants[isB ? pair.a : pair.b].name}`;
      const note = `${pValue(pair)} · ${between(interval, signed)}`;
      return { name, value, interval, note, text: signed(value * 100, 1), isMuted: !pair.is_significant };
    });
  if (!estimates.length) return [];
  const ends = [0, ...estimates.flatMap(({ interval }) => interval)];
  const marks = ticks(Math.min(...ends), Math.max(...ends), 5);
  const axis = { marks, format: (/** @type {number} */ mark) => brief(mark * 100), reference: 0 };
  const caution = "Each p is for one pair. Among many pairs, one is more likely to pass 0.05 by chance.";
  return [
    titled(
      heading(`The lead of “${printable(variants[best].name)}”`, "in points, on the same cases"),
      intervalPlot(estimates, axis, width),
      estimates.length > 1 && html("p", { class: "hint" }, caution),
    ),
  ];
}

/** @param {Study} study */
function choices({ labels, summary: { variants } }) {
  const totals = variants.map(({ predicted_counts }) =>
    Object.values(predicted_counts).reduce((a, b) => a + b),
  );
  const rows = labels.map(([name]) => [
    printable(name),
    ...variants.map(({ predicted_counts }, place) => [
      whole(predicted_counts[name]),
      bar(predicted_counts[name] / (totals[place] || 1)),
    ]),
  ]);
  const heads = ["Label", ...variants.map(({ name }) => printable(name))];
  return titled(
    "Cases in which each label is the likeliest",
    html("div", { class: "scrolls", tabindex: 0 }, table(heads, rows)),
  );
}

/** @param {Study} study */
function perplexities({ summary: { variants } }) {
  const most = Math.max(...variants.map(({ mean_perplexity }) => mean_perplexity ?? 1));
  const rows = variants.map(({ name, rows, failed, mean_perplexity: mean }) => [
    printable(name),
    whole(rows - failed),
    [decimal(mean, 2), bar((mean ?? 0) / most)],
  ]);
  return table(["Variant", "Texts", "Mean perplexity"], rows);
}

/**
 * @param {string} name
 * @param {string} remark
 */
export function heading(name, remark) {
  return [name, " ", html("span", { class: "hint" }, remark)];
}

/**
 * @param {[number, number]} interval Of shares, to be given in points.
 * @param {(value: number, digits: number) => string} spell
 */
function between(interval, spell) {
  return interval.map((end) => spell(end * 100, 1)).join(" to ");
}

/** @param {Comparison} pair */
function pValue({ p_value }) {
  return p_value < 0.001 ? "p < 0.001" : `p = ${decimal(p_value)}`;
}
