/**
 * A patching sweep as a grid's data: how much of the gap between two runs each copied activation recovers.
 *
 * @import { GridData, Place } from "heatmap/components/grid-drawing.js"
 * @import { PathStep, Patching } from "heatmap/lib/path-steps.js"
 */

import { layerHeight } from "heatmap/components/grid-drawing.js";
import { barelyDiffers, shareOfGap } from "heatmap/lib/gap.js";
import { brief, decimal, signed, times } from "heatmap/lib/numbers.js";
import { canSend, receiversName } from "heatmap/lib/path-steps.js";
import { divergingScale } from "heatmap/lib/scales.js";

/** @type {Record<string, { name: string, of: (layer: number) => string }>} */
export const SITES = {
  resid_pre: { name: "Stream", of: (layer) => `the stream before layer ${layer}` },
  attn_out: { name: "Attention", of: (layer) => `attention ${layer}` },
  mlp_out: { name: "MLP", of: (layer) => `MLP ${layer}` },
  head: { name: "Heads", of: (layer) => `head ${layer}` },
};
/** @param {number[]} edges */
const sharesUpTo = (edges) =>
  divergingScale("Gap closed on a log scale, in %", edges, (edge) => brief(edge * 100));
const SHARES = sharesUpTo([0.05, 0.15, 0.4, 0.75]);
// A path between heads is one of many, and carries far less.
const PATH_SHARES = sharesUpTo([0.005, 0.015, 0.04, 0.1]);
const CHANGES = divergingScale("Change, in nats", [0.005, 0.02, 0.05, 0.1]);

/** @param {number} nats */
const factor = (nats) => times(nats).replace(" times", "");

/**
 * How a sweep's values are coloured and spelled: as shares of the gap, or in nats if there is hardly one.
 * @param {Patching} sweep
 * @param {PathStep} [step] Where its paths end, if it is path patching.
 */
export function sweepScale(sweep, step) {
  const isFaint = barelyDiffers(sweep);
  /** @param {number} value */
  const shown = (value) => (isFaint ? value - sweep.corrupted : shareOfGap(sweep, value));
  /** @param {number} value */
  const spelled = (value) =>
    isFaint ? `${signed(shown(value))} nats` : `${decimal(shown(value) * 100, 1)}%`;
  return { isFaint, shown, spelled, scale: isFaint ? CHANGES : step?.input ? PATH_SHARES : SHARES };
}

/**
 * `finding` names the best cell's share of the gap. `outcome` starts a sentence that gives its result instead.
 * @param {Patching} sweep
 * @param {object} words
 * @param {string} words.site
 * @param {(value: number) => string} words.measure
 * @param {(position: number) => string} words.positionLabel Above its column.
 * @param {(position: number) => string} words.positionName In a sentence.
 * @param {number} words.last The position that predicts what is measured.
 * @param {PathStep} [words.step] Where its paths end, if it is path patching.
 * @param {(place: Place) => boolean} words.isPicked
 */
export function patchingMap(sweep, { site, measure, positionLabel, positionName, last, step, isPicked }) {
  const { clean, corrupted, values } = sweep;
  const { isFaint, shown, spelled, scale } = sweepScale(sweep, step);
  const isHead = site === "head";
  const route = step ? ` along its direct path to ${receiversName(step)}` : "";
  /** @type {(layer: number, column: number) => string} */
  const nameOf = (layer, column) =>
    `${SITES[site].of(layer)}${isHead ? `.${column}` : ` at ${positionName(column)}`}`;
  // The changed token's own stream always recovers it all, so the news is when the last position has it.
  const arrival = site === "resid_pre" ? values.findIndex((row) => shown(row[last]) >= 0.5) : -1;
  const best = arrival > 0 ? { row: arrival, column: last } : strongest(values, corrupted);
  const lead = arrival > 0 ? `By layer ${arrival} the difference has reached the last position. ` : "";
  const share = shown(values[best.row][best.column]);
  const amount = `${decimal(Math.abs(share) * 100, 1)}%`;
  const effect = share < 0 ? `widens the gap by ${amount}` : `recovers ${amount} of the gap`;
  const finding = isFaint
    ? "The two runs barely differ, so there is little to recover. Change a word that matters more."
    : `${lead}Copying ${nameOf(best.row, best.column)} back${route} ${effect}.`;

  /** @type {GridData} */
  const data = {
    rows: values.filter((_, layer) => canSend(step, layer)).length,
    columns: Math.max(...values.map((row) => row.length)),
    cellWidth: isHead ? 40 : 22,
    maxCellWidth: 64,
    cellHeight: layerHeight(values.length),
    turnsLabels: !isHead,
    corner: "layer",
    rowLabel: String,
    columnLabel: (column) => (isHead ? `H${column}` : positionLabel(column)),
    cell(row, column) {
      const value = values[row][column];
      if (value === undefined) return null;
      const digits = step?.input && Math.abs(shown(value)) < 0.0995 ? 1 : 0;
      const text = isHead && !isFaint ? `${decimal(shown(value) * 100, digits)}%` : "";
      return { swatch: scale.swatch(shown(value)), text, isMarked: isPicked({ row, column }) };
    },
    describe(row, column) {
      const value = values[row][column];
      if (value === undefined) return `Layer ${row} has no heads`;
      const copied = `With ${nameOf(row, column)} copied${route}: ${measure(value)}`;
      if (isFaint) return `${copied}, ${spelled(value)}`;
      const way = shown(value) < 0 ? "the wrong way" : "back";
      return (
        `${copied}. That moves it ${way} by a factor of ${factor(value - corrupted)}, where the two runs differ ` +
        `by ${factor(clean - corrupted)}: on a log scale, ${spelled(value)} recovered.`
      );
    },
  };
  const outcome = `${lead}Copying ${nameOf(best.row, best.column)} back${route}`;
  return { data, scale, finding, best, outcome: isFaint ? null : outcome };
}

/**
 * The cell that a link names, as "9.6", if the sweep has it.
 * @param {Patching} sweep
 * @param {string | null} named
 */
export function namedCell({ values }, named) {
  const [row, column] = (named ?? "").split(".").map(Number);
  return values[row]?.[column] === undefined ? null : { row, column };
}

/**
 * @param {number[][]} values
 * @param {number} corrupted
 */
function strongest(values, corrupted) {
  const cells = values.flatMap((row, layer) =>
    row.map((value, column) => ({ row: layer, column, size: Math.abs(value - corrupted) })),
  );
  return cells.reduce((best, other) => (other.size > best.size ? other : best));
}
