/**
 * A circuit as the data of a grid and a chart: where its neurons are, and how much of the gap they restore.
 *
 * @import { ChartData } from "heatmap/components/chart.js"
 * @import { GridData } from "heatmap/components/grid-drawing.js"
 * @typedef {{ layer: number, position: number, index: number, value: number }} CircuitNeuron
 * @typedef {{ size: number, value: number, random: number }} CurvePoint
 * @typedef {{ clean: number, corrupted: number, neurons: CircuitNeuron[], curve: CurvePoint[] }} Circuit
 */

import { layerHeight } from "heatmap/components/grid-drawing.js";
import { shareOfGap } from "heatmap/lib/gap.js";
import { brief, counted, decimal } from "heatmap/lib/numbers.js";
import { divergingScale } from "heatmap/lib/scales.js";

// So much of the gap counts as carrying the difference, and as carrying part of it.
const [ENOUGH, SOME] = [0.8, 0.1];
export const CELL_SCALE = divergingScale(
  "Gap closed one by one, summed, in %",
  [0.01, 0.03, 0.1, 0.3],
  (edge) => brief(edge * 100),
);

/** @type {(circuit: Circuit, value: number) => string} */
export const spelledShare = (circuit, value) => `${decimal(shareOfGap(circuit, value) * 100, 1)}%`;

/**
 * The point of the curve that a link names. Else the fewest neurons that are enough, or those that restore most.
 * @param {Circuit} circuit
 * @param {string | null} named A number of neurons.
 */
export function verdictOn(circuit, named) {
  /** @param {CurvePoint} point */
  const share = (point) => shareOfGap(circuit, point.value);
  const point =
    circuit.curve.find(({ size }) => String(size) === named) ??
    circuit.curve.find((other) => share(other) >= ENOUGH) ??
    circuit.curve.reduce((best, other) => (share(other) > share(best) ? other : best));
  const part = share(point) >= ENOUGH ? "" : share(point) >= SOME ? "only part of " : "little or none of ";
  const carry = point.size === 1 ? "carries" : "carry";
  return { point, headline: `${counted(point.size, "neuron")} ${carry} ${part}this difference.` };
}

/**
 * @param {Circuit} circuit
 * @returns {ChartData}
 */
export function curveChart(circuit) {
  const { curve } = circuit;
  return {
    series: [
      { label: "Highest ranked", values: curve.map(({ value }) => shareOfGap(circuit, value)) },
      { label: "Random", values: curve.map(({ random }) => shareOfGap(circuit, random)) },
    ],
    isShare: true,
    domain: [0, 1],
    xLabel: (index) => String(curve[index].size),
    describe(index) {
      const { size, value, random } = curve[index];
      return (
        `With ${counted(size, "neuron")} copied, the highest ranked close ${spelledShare(circuit, value)} of ` +
        `the gap, and random ones ${spelledShare(circuit, random)}.`
      );
    },
  };
}

/**
 * Each cell counts the neurons of a layer at a token. Column 0 is position `first`.
 * @param {Circuit} circuit
 * @param {object} view
 * @param {number} view.layers
 * @param {number} view.end The position that is explained.
 * @param {number} view.copied A cell is ringed if it has one of so many first neurons.
 * @param {(position: number) => string} view.positionLabel
 * @param {(position: number) => string} view.positionName
 */
export function placesMap(circuit, { layers, end, copied, positionLabel, positionName }) {
  const first = Math.min(...circuit.neurons.map(({ position }) => position));
  /** @type {(layer: number, column: number) => CircuitNeuron[]} */
  const at = (layer, column) =>
    circuit.neurons.filter((neuron) => neuron.layer === layer && neuron.position === first + column);
  /** @param {CircuitNeuron[]} neurons */
  const summed = (neurons) => neurons.reduce((sum, { value }) => sum + shareOfGap(circuit, value), 0);
  /** @type {GridData} */
  const data = {
    rows: layers,
    columns: end - first,
    strongest: { row: circuit.neurons[0].layer, column: circuit.neurons[0].position - first },
    cellWidth: 56,
    maxCellWidth: 120,
    cellHeight: layerHeight(layers),
    corner: "layer",
    rowLabel: String,
    columnLabel: (column) => positionLabel(first + column),
    cell(row, column) {
      const here = at(row, column);
      const isMarked = here.length > 0 && circuit.neurons.indexOf(here[0]) < copied;
      return {
        swatch: CELL_SCALE.swatch(summed(here)),
        text: here.length ? String(here.length) : "",
        isMarked,
      };
    },
    describe(row, column) {
      const [here, place] = [at(row, column), `Layer ${row} at ${positionName(first + column)}`];
      if (!here.length) return `${place} has none of the listed neurons.`;
      const share = `${decimal(summed(here) * 100, 1)}%`;
      return `${place} has ${counted(here.length, "neuron")}. Copied one by one, that closes ${share} of the gap.`;
    },
  };
  return { data, first };
}
