/**
 * The margins of each variant as a histogram, all on one pair of axes.
 *
 * @import { Context, Panel, Study, VariantSummary } from "heatmap/pages/study/types.js"
 */
import { titled } from "heatmap/components/table.js";
import { html, onWidthChange, setChildren, svg } from "heatmap/lib/dom.js";
import { brief, signed, ticks, whole } from "heatmap/lib/numbers.js";
import { fit, printable } from "heatmap/lib/tokens.js";
import { heading } from "heatmap/pages/study/scores.js";

const LEFT = 34;
const NAME_HEIGHT = 24;
const GAP = 14;
const AXIS_HEIGHT = 22;
const MEANING = "by which the right label led its best rival (+2.3 is 10 times as likely)";

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createMargins({ study }) {
  const holder = html("div");
  const element = html("section", { class: "panel" }, titled(heading("Margins", MEANING), holder));
  function update() {
    element.hidden = !study.summary.margin_edges.length;
    if (!element.hidden && holder.clientWidth) setChildren(holder, histograms(study, holder.clientWidth));
  }
  onWidthChange(holder, update);
  return {
    element,
    update,
    figures: (width) =>
      element.hidden ? [] : [{ title: `Margins ${MEANING}`, pictures: [histograms(study, width)] }],
  };
}

/**
 * @param {Study} study
 * @param {number} width
 */
function histograms({ summary: { variants, margin_edges: edges } }, width) {
  const [low, high] = [edges[0], edges[edges.length - 1]];
  const tallest = Math.max(...variants.flatMap(({ margin_counts }) => margin_counts));
  const barHeight = variants.length > 1 ? 44 : 100;
  const rowHeight = NAME_HEIGHT + barHeight + GAP;
  const floor = variants.length * rowHeight;
  /** @param {number} value */
  const x = (value) => LEFT + ((value - low) / (high - low)) * (width - LEFT - 12);

  /** @param {VariantSummary} variant @param {number} place */
  function histogram(variant, place) {
    const top = place * rowHeight;
    const base = top + NAME_HEIGHT + barHeight;
    const bars = variant.margin_counts.map((count, bin) => {
      const height = count && Math.max(1.5, (count / tallest) * barHeight);
      const box = { x: x(edges[bin]) + 0.5, y: base - height, width: x(edges[1]) - LEFT - 1, height };
      return (
        count > 0 && svg("rect", { class: `fill ${edges[bin] < 0 ? "diff-1" : "diff-7"}`, rx: 1, ...box })
      );
    });
    const mean = meanOf(variant);
    const room = Math.max(6, Math.floor((width - mean.length * 6.2 - 8) / 7.2));
    return [
      svg("text", { class: "estimate-name", x: 0, y: top + 9 }, fit(printable(variant.name), room)),
      svg("text", { class: "estimate-note to-end", x: width, y: top + 9 }, mean),
      svg("path", {
        class: "chart-rule",
        d: `M${LEFT} ${base}H${x(high)}M${LEFT} ${base - barHeight}H${x(high)}`,
      }),
      svg("text", { class: "to-end", x: LEFT - 6, y: base - barHeight + 3 }, whole(tallest)),
      svg("text", { class: "to-end", x: LEFT - 6, y: base - 3 }, "0"),
      ...bars,
      svg("path", { class: "estimate-reference", d: `M${x(0)} ${base + 3}v${-barHeight - 6}` }),
    ];
  }

  const marks = ticks(low, high, width / 70).filter((mark) => mark >= low && mark <= high);
  const spoken = variants.map((variant) => `${variant.name}: ${meanOf(variant)}.`).join(" ");
  return svg(
    "svg",
    { class: "chart-picture", width, height: floor + AXIS_HEIGHT, role: "img", "aria-label": spoken },
    variants.flatMap(histogram),
    marks.map((mark) => svg("text", { class: "chart-tick", x: x(mark), y: floor - 2 }, brief(mark))),
    low < 0 && svg("text", { x: LEFT, y: floor + 14 }, "← confidently wrong"),
    svg("text", { class: "to-end", x: width, y: floor + 14 }, "confidently right →"),
  );
}

/** @param {VariantSummary} variant */
function meanOf({ mean_margin, margin_interval }) {
  if (mean_margin === null) return "no margins";
  const interval = margin_interval?.map((end) => signed(end, 2)).join(" to ");
  return `average ${signed(mean_margin, 2)}${interval ? ` (95%: ${interval})` : ""}`;
}
