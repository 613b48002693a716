/** @import { Trace } from "heatmap/lib/types.js" */
import { createChart } from "heatmap/components/chart.js";
import { decimal } from "heatmap/lib/numbers.js";
import { label, positionName } from "heatmap/lib/tokens.js";
import { shownRange } from "heatmap/lib/window.js";

// A bar or two say nothing that the inspector does not.
const FEWEST_STEPS = 3;

/**
 * Surprisal and entropy by step. Its indices count tokens, as the selection does.
 * @param {(index: number, how: { isStep: boolean }) => void} onPick
 */
export function createStepChart(onPick) {
  /** The token of the chart's first step. */
  let first = 0;
  const chart = createChart({
    label: "Surprisal and entropy by step",
    height: 88,
    onPick: (place, how) => onPick(first + place, how),
  });
  return {
    element: chart.element,
    /** @param {number} index */
    select: (index) => chart.select(index - first),
    /** @param {Trace} trace */
    draw(trace) {
      const { start, end } = shownRange(trace);
      first = Math.max(start, trace.prompt_length);
      const steps = trace.tokens.slice(first, end);
      const surprisals = steps.map(({ logprob, dictated }) =>
        logprob === null || dictated ? null : -logprob,
      );
      const entropies = steps.map(({ entropy }) => entropy);
      const series = [
        { label: "Surprisal", values: surprisals, isBars: true },
        { label: "Entropy", values: entropies },
      ];
      const hasEntropy = entropies.some((entropy) => entropy !== null);
      chart.element.hidden = steps.length < FEWEST_STEPS;
      chart.draw({
        title: hasEntropy ? "Surprise by step" : "Surprisal by step",
        series: hasEntropy ? series : series.slice(0, 1),
        domain: [0, 4],
        xLabel: (place) => String(first - trace.prompt_length + place),
        describe: (step) =>
          `At ${positionName(trace, first + step)}, ${label(steps[step])}: ` +
          (steps[step].dictated ? "dictated by the schema" : `surprisal ${decimal(surprisals[step], 2)}`) +
          `, entropy ${decimal(entropies[step], 2)}`,
      });
    },
  };
}
