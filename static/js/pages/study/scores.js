/**
 * Beside the finding: each variant's accuracy and how far the best one leads, or what else the study measures.
 *
 * @import { Comparison, Context, Interval, Panel, Study, VariantSummary } from "heatmap/pages/study/types.js"
 */
import { about } from "heatmap/components/controls.js";
import { intervalPlot } from "heatmap/components/interval-plot.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { find, html, onWidthChange, setChildren } from "heatmap/lib/dom.js";
import { brief, decimal, percent, signed, ticks, whole } from "heatmap/lib/numbers.js";
import { printable } from "heatmap/lib/tokens.js";

const SHARE_AXIS = {
  marks: [0, 0.25, 0.5, 0.75, 1],
  format: (/** @type {number} */ mark) => `${mark * 100}%`,
};

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createScores({ study }) {
  const element = find("#scores");
  const update = () => setChildren(element, draw(study, element.clientWidth), pValues(study));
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
  if (study.expected !== null)
    return [accuracies(study, width), ...perByte(study, width), ...leads(study, width)];
  return [study.labels.length ? choices(study) : perplexities(study)];
}

/**
 * @param {Study} study
 * @param {number} width
 */
function accuracies({ summary }, width) {
  const estimates = summary.variants.map((one) => share(one, one.accuracy, one.accuracy_interval));
  return titled(
    heading("Accuracy", "with the range to expect on similar cases (95%)"),
    intervalPlot(estimates, SHARE_AXIS, width),
  );
}

/**
 * @param {Study} study
 * @param {number} width
 */
function perByte({ summary: { variants } }, width) {
  const measured = variants.filter(({ accuracy_per_byte }) => accuracy_per_byte !== null);
  if (!measured.length) return [];
  const estimates = measured.map((one) => share(one, one.accuracy_per_byte, one.accuracy_per_byte_interval));
  const title = heading("Accuracy allowing for length", "per byte, so short options are not favoured");
  return [titled(title, intervalPlot(estimates, SHARE_AXIS, width))];
}

/**
 * @param {VariantSummary} variant
 * @param {number | null} value The share of its graded rows that are right.
 * @param {Interval | null} interval
 */
function share({ name, graded }, value, interval) {
  const right = `${whole(Math.round((value ?? 0) * graded))} of ${whole(graded)}`;
  const note = interval ? `${right} · ${between(interval, decimal)}` : "";
  return { name, value, interval, note, text: value === null ? "no rows" : percent(value) };
}

/**
 * The most accurate variant against each other one, on the cases that both have run.
 * @param {Study} study
 * @param {number} width
 */
function leads(study, width) {
  const { variants } = study.summary;
  const { best, pairs } = pairsOfBest(study);
  const estimates = pairs.map((pair) => {
    const [low, high] = pair.difference_interval;
    const isB = pair.b === best;
    /** @type {[number, number]} */
    const interval = isB ? [low, high] : [-high, -low];
    const value = isB ? pair.difference : -pair.difference;
    const name = `over ${variants[isB ? pair.a : pair.b].name}`;
    const note = between(interval, signed);
    return { name, value, interval, note, text: signed(value * 100, 1), isMuted: !pair.is_significant };
  });
  if (!estimates.length) return [];
  const ends = [0, ...estimates.flatMap(({ interval }) => interval)];
  const marks = ticks(Math.min(...ends), Math.max(...ends), 5);
  const axis = { marks, format: (/** @type {number} */ mark) => brief(mark * 100), reference: 0 };
  const caution = "The more variants you compare, the likelier it is that one seems better by chance alone.";
  return [
    titled(
      heading(
        `The lead of “${printable(variants[best].name)}”`,
        "in percentage points. A bar that crosses 0 could be chance.",
      ),
      intervalPlot(estimates, axis, width),
      estimates.length > 1 && html("p", { class: "hint" }, caution),
    ),
  ];
}

/**
 * The most accurate variant's place, and its comparison with each other one.
 * @param {Study} study
 */
function pairsOfBest({ summary: { variants, comparisons } }) {
  const accuracies = variants.map(({ accuracy }) => accuracy ?? -1);
  const best = accuracies.indexOf(Math.max(...accuracies));
  return { best, pairs: comparisons.filter(({ a, b }) => a === best || b === best) };
}

/**
 * Each lead's p-value, folded. A single lead has its own under "How this was worked out".
 * @param {Study} study
 */
function pValues(study) {
  const { best, pairs } = pairsOfBest(study);
  if (pairs.length < 2) return null;
  const each = pairs.map((pair) => {
    const other = study.summary.variants[pair.a === best ? pair.b : pair.a];
    return `For the lead over “${printable(other.name)}”, ${pValue(pair)}.`;
  });
  const meaning = "A p-value is how often two equally good variants would differ at least this much.";
  return about("Could each lead be chance?", [meaning, ...each].join(" "));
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
    "How often the model chose each label",
    html("div", { class: "scrolls", tabindex: 0 }, table(heads, rows)),
  );
}

/**
 * Bars invite a comparison, so they are drawn only where all variants scored the same texts.
 * @param {Study} study
 */
function perplexities({ summary: { variants } }) {
  const most = Math.max(...variants.map(({ mean_perplexity }) => mean_perplexity ?? 1));
  const isSameText = variants.length > 1 && variants[0].same_text_as.length === variants.length - 1;
  const rows = variants.map(({ name, rows, failed, mean_perplexity: pooled }) => [
    printable(name),
    whole(rows - failed),
    percent(pooled && 1 / pooled),
    [decimal(pooled, 2), isSameText && bar((pooled ?? 0) / most)],
  ]);
  return table(
    ["Variant", "Texts", "Typical token", isSameText ? "Perplexity" : "Perplexity of its own texts"],
    rows,
  );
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
  // An end that is near 0 gets the decimals that show on which side it is.
  const shows = (/** @type {number} */ count) =>
    interval.every((end) => !end || Number((end * 100).toFixed(count)));
  const digits = [1, 2, 3, 4, 5].find(shows) ?? 6;
  return interval.map((end) => spell(end * 100, digits)).join(" to ");
}

/** @param {Comparison} pair */
function pValue({ p_value }) {
  return p_value < 0.001
    ? "p < 0.001"
    : `p = ${decimal(p_value, p_value >= 0.0495 && p_value < 0.05 ? 4 : 3)}`;
}
