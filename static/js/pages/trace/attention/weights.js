/**
 * One row of attention, painted on the page's text and listed by weight.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 *
 * @typedef {object} Weights
 * @property {string} name Whose attention it is.
 * @property {Map<number, number>} byPosition The mean has only its strongest positions.
 * @property {number} onFirst
 */
import { chip } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { bar, table } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { percent, range } from "heatmap/lib/numbers.js";
import { shareScale } from "heatmap/lib/scales.js";

const LISTED = 8;
const WHOLE = shareScale("Attention weight");
const REST = shareScale("Attention, without the first token");

/** @param {boolean} skipsFirst */
export function weightScale(skipsFirst) {
  return skipsFirst ? REST : WHOLE;
}

/**
 * @param {number} weight
 * @param {number} position
 * @param {number} onFirst The same row's weight on position 0.
 * @param {boolean} skipsFirst
 */
export function weightSwatch(weight, position, onFirst, skipsFirst) {
  if (!skipsFirst) return WHOLE.swatch(weight);
  return REST.swatch(position === 0 ? null : weight / (1 - onFirst || 1));
}

/**
 * @param {ViewContext} context
 * @param {(position: number) => Token} tokenAt
 */
export function createWeightedText({ trace, selection, token, text }, tokenAt) {
  const [finding, list] = [
    html("p", { class: "finding" }),
    html("div", { class: "stack is-tight attended" }),
  ];

  /** @param {Weights | null} weights Null leaves the text with no colour. */
  function draw(weights) {
    const [selected, skipsFirst] = [token(), selection.flag("skip_first")];
    /** @param {number} first @param {number} last */
    function swatchOf(first, last) {
      if (first >= selected) return "unknown is-unread";
      const known = range(first, last + 1).filter(
        (position) => weights?.byPosition.has(position) && !(skipsFirst && position === 0),
      );
      if (!weights || !known.length) return "unknown";
      const sum = known.reduce((total, position) => total + (weights.byPosition.get(position) ?? 0), 0);
      return weightSwatch(sum, known[0], weights.onFirst, skipsFirst);
    }
    text.paint({ name: "Attention", legend: legend(weightScale(skipsFirst)), swatchOf });
    const [read, predicted] = [tokenAt(selected - 1), tokenAt(selected)];
    setChildren(
      finding,
      weights && ["From ", chip(read), ", to predict ", chip(predicted), `: ${weights.name}`],
    );
    const isPartial = weights && weights.byPosition.size < selected;
    const note =
      isPartial &&
      `Only the ${weights.byPosition.size} strongest are shown. Pick one head to see all its weights.`;
    setChildren(list, weights && strongest(weights), note && html("p", { class: "hint" }, note));
  }

  /** @param {Weights} weights */
  function strongest({ byPosition }) {
    const rows = [...byPosition]
      .filter(([position]) => position < trace.tokens.length)
      .sort(([, a], [, b]) => b - a)
      .slice(0, LISTED)
      .map(([position, weight]) => [
        chip(tokenAt(position)),
        String(position),
        [percent(weight), bar(weight)],
      ]);
    return table(["Looks at", "Position", "Weight"], rows);
  }

  return { finding, list, draw };
}
