/**
 * Can the probabilities be trusted? Each variant's reliability plot, and what a threshold on them would give.
 *
 * @import { Context, Panel, Reliability, Study, VariantSummary } from "heatmap/pages/study/types.js"
 * @typedef {VariantSummary & { reliability: Reliability, cut_off: number }} Measured
 */
import { about } from "heatmap/components/controls.js";
import { placeholder } from "heatmap/components/slot.js";
import { html, onWidthChange, setChildren, svg } from "heatmap/lib/dom.js";
import { counted, percent, whole } from "heatmap/lib/numbers.js";
import { printable } from "heatmap/lib/tokens.js";

const TITLE = "Can the probabilities be trusted?";
const USUAL_THRESHOLD = 90;
const THRESHOLDS = 100;
const MARKS = [0, 0.25, 0.5, 0.75, 1];
const [LEFT, RIGHT, TOP, PLOT_HEIGHT, COUNTS_HEIGHT, AXIS_HEIGHT] = [38, 16, 28, 200, 46, 40];
const MOST_WIDTH = 480;

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createReliability({ study, selection }) {
  const slider = html("input", { type: "range", id: "threshold", min: 0, max: THRESHOLDS - 1 });
  const shown = html("strong");
  const label = html(
    "label",
    { for: "threshold" },
    "Accept an answer only if its probability is above ",
    shown,
  );
  const control = html("div", { class: "threshold" }, label, slider);
  const cards = html("div", { class: "reliabilities" });
  const element = html("div", { class: "stack" }, html("h3", {}, TITLE), explanation(study), control, cards);
  const above = () => selection.index("above", THRESHOLDS) ?? USUAL_THRESHOLD;
  const measured = () => /** @type {Measured[]} */ (study.summary.variants.filter((one) => one.reliability));

  /** @param {Measured} variant @param {number} width */
  function card(variant, width) {
    return html(
      "div",
      { class: "stack is-tight" },
      study.recipes.length > 1 && html("bdi", { class: "variant-name" }, printable(variant.name)),
      html("p", { class: "finding" }, atThreshold(variant, above())),
      plot(variant.reliability, above(), Math.min(width, MOST_WIDTH)),
      html("p", { class: "hint" }, overall(variant)),
    );
  }

  function update() {
    slider.value = String(above());
    shown.textContent = `${above()}%`;
    control.hidden = !measured().length;
    slider.ariaValueText = [`${above()}%.`, ...measured().map((one) => atThreshold(one, above()))].join(" ");
    const width = Number.parseFloat(getComputedStyle(cards).gridTemplateColumns) || MOST_WIDTH;
    const drawn = measured().map((variant) => card(variant, Math.floor(width)));
    setChildren(cards, drawn, lacking(study));
  }

  slider.addEventListener("input", () => selection.set({ above: slider.value }, { isStep: true }));
  onWidthChange(cards, update);
  return {
    element,
    update,
    figures: (width) =>
      measured().length
        ? [{ name: "Reliability", title: TITLE, pictures: measured().map((one) => card(one, width)) }]
        : [],
  };
}

/** @param {Study} study */
function explanation({ labels }) {
  const meaning = labels.length
    ? "An answer’s probability is the chosen label’s share of what all your labels get together."
    : "An answer’s probability is that of its own tokens, given everything that the model wrote before them. " +
      "So a long answer gets a low one, and an answer that only repeats the model’s working gets a high one.";
  return about(
    "If they can, answers with a probability of 80% are right 80% of the time, and the dots lie on the diagonal.",
    `${meaning} This reliability plot groups the answers into tenths by that probability. A dot below the diagonal is ` +
      "overconfident, and its bar is a 95% interval, by Wilson’s method. A threshold that you choose on these " +
      "cases may do a little worse on new ones.",
  );
}

/** @param {Study} study A note on the variants that have no plot. */
function lacking({ summary: { variants }, is_running }) {
  const names = variants.filter((one) => !one.reliability).map(({ name }) => `“${printable(name)}”`);
  const whose = names.length < variants.length ? ` of ${names.join(" or ")}` : "";
  const why = is_running ? " yet." : ". There was no answer, or the server did not give its probability.";
  return names.length > 0 && placeholder(`No graded row${whose} has a probability${why}`);
}

/**
 * @param {Measured} variant
 * @param {number} above In percent.
 */
function atThreshold({ reliability, graded }, above) {
  const { count, correct, accuracy_interval: interval } = reliability.thresholds[above];
  if (!interval) return `Above ${above}%, it answers none of the cases.`;
  return (
    `Above ${above}%, it answers ${percent(count / graded)} of the cases and gets ${percent(correct / count)} ` +
    `of those right: ${whole(correct)} of ${whole(count)}. Expect ${interval.map(percent).join(" to ")} on similar cases.`
  );
}

/** @param {Measured} variant It is called over- or underconfident only where the interval supports that. */
function overall({ reliability: { count, mean_probability: mean, thresholds }, graded, cut_off }) {
  const [{ correct, accuracy_interval: interval }] = thresholds;
  const [low, high] = interval ?? [0, 1];
  const verdict =
    mean > high
      ? "so it is overconfident"
      : mean < low
        ? "so it is underconfident"
        : "and any gap could be chance";
  const others =
    graded > count ? ` This leaves out ${counted(graded - count, "row")} with no probability.` : "";
  const cut = cut_off
    ? ` But ${counted(cut_off, "row")} ran out of tokens, perhaps before the real answer.`
    : "";
  return (
    `Its average probability is ${percent(mean)}. Of ${counted(count, "answer")}, ` +
    `${percent(correct / count)} are right, ${verdict}.${cut}${others}`
  );
}

/**
 * The share that is right against the probability, and under it how many answers each tenth holds.
 * @param {Reliability} reliability
 * @param {number} above In percent.
 * @param {number} width
 */
function plot({ bins }, above, width) {
  /** @param {number} share */
  const x = (share) => LEFT + share * (width - LEFT - RIGHT);
  /** @param {number} share */
  const y = (share) => TOP + (1 - share) * PLOT_HEIGHT;
  const floor = y(0) + COUNTS_HEIGHT;
  const most = Math.max(...bins.map(({ count }) => count));
  const rules = MARKS.map((mark) => `M${x(0)} ${y(mark)}H${x(1)}`).join("");
  const dots = bins.flatMap(({ mean_probability: at, accuracy, accuracy_interval: [low, high] }) => [
    svg("path", { class: "estimate-interval is-thin", d: `M${x(at)} ${y(low)}V${y(high)}` }),
    svg("circle", { class: "estimate-dot", cx: x(at), cy: y(accuracy), r: 5.5 }),
  ]);
  const counts = bins.flatMap(({ low, high, count }) => {
    const height = Math.max(1.5, (count / most) * (COUNTS_HEIGHT - 24));
    return [
      svg("rect", {
        class: "fill tone-4",
        x: x(low) + 1,
        y: floor - height,
        width: x(high) - x(low) - 2,
        height,
      }),
      svg("text", { class: "chart-tick", x: x((low + high) / 2), y: floor - height - 8 }, whole(count)),
    ];
  });
  const spoken = bins.map(
    ({ low, high, count, correct }) =>
      `From ${Math.round(100 * low)} to ${Math.round(100 * high)}%: ${whole(correct)} of ${whole(count)} right.`,
  );
  return svg(
    "svg",
    {
      class: "chart-picture",
      width,
      height: floor + AXIS_HEIGHT,
      role: "img",
      "aria-label": spoken.join(" "),
    },
    svg("rect", {
      class: "accepted",
      x: x(above / 100),
      y: y(1),
      width: x(1) - x(above / 100),
      height: floor - y(1),
    }),
    svg("path", { class: "chart-rule", d: `${rules}M${x(0)} ${floor}H${x(1)}` }),
    svg("path", { class: "chart-divider", d: `M${x(0)} ${y(0)}L${x(1)} ${y(1)}` }),
    svg("path", { class: "estimate-reference", d: `M${x(above / 100)} ${y(1)}V${floor}` }),
    svg("text", { x: 0, y: 8 }, "Share that is right"),
    svg("text", { class: "to-end", x: x(1), y: 8 }, `Shaded: above ${above}%`),
    svg("text", { class: "to-end", x: LEFT - 6, y: floor - 8 }, "Cases"),
    MARKS.flatMap((mark) => [
      svg("text", { class: "to-end", x: LEFT - 8, y: y(mark) }, `${100 * mark}%`),
      svg("text", { class: "chart-tick", x: x(mark), y: floor + 11 }, `${100 * mark}%`),
    ]),
    svg("text", { class: "chart-tick", x: x(0.5), y: floor + 29 }, "The answer’s probability"),
    counts,
    dots,
  );
}
