/**
 * A circuit: the few neurons that bring the token back to a changed prompt, and switching them off.
 *
 * @import { Circuit, CircuitNeuron } from "heatmap/components/circuit-map.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Contrast } from "heatmap/pages/trace/why/contrast.js"
 * @import { Alternative, Panel } from "heatmap/pages/trace/why.js"
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { createChart } from "heatmap/components/chart.js";
import {
  CELL_SCALE,
  curveChart,
  placesMap,
  spelledShare,
  verdictOn,
} from "heatmap/components/circuit-map.js";
import { chip } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { barelyDiffers } from "heatmap/lib/gap.js";
import { counted, NO_VALUE } from "heatmap/lib/numbers.js";
import { printable } from "heatmap/lib/tokens.js";
import { tokenName } from "heatmap/pages/trace/readings.js";
import { contrastWords, createContrastForm } from "heatmap/pages/trace/why/contrast.js";
import { createNeuronPanel, forFigure, switchOff } from "heatmap/pages/trace/why/neuron-panel.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";
import { mountWithRival } from "heatmap/pages/trace/why.js";

const FEWEST_LISTED = 10;
const CURVE_TITLE = "Gap closed, by the number of neurons copied (in wider steps after 10)";
const GUIDE =
  "Change a word so that the model would say something else. This finds the neurons whose values, copied " +
  "back from this run, bring this token back.";
const CAVEAT =
  "A circuit that is found on one pair of prompts may not hold on another. It shows only what differs " +
  "between these two, and not what both rely on. A neuron counts once for each token at which it is copied.";

/** @param {ViewContext} context */
export const mount = (context) => mountWithRival(context, createCircuit);

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @returns {Panel}
 */
function createCircuit(context, alternative) {
  const { trace, selection, token, source, closed } = context;
  const [runner, panel] = [createRunner(context), createNeuronPanel(context)];
  const slot = createAnswerSlot(async (...question) => source.circuit?.(...question), closed);
  const chart = createChart({
    label: CURVE_TITLE,
    height: 190,
    onPick: (index) =>
      selection.set({ copied: slot.answer()?.curve[index].size ?? null, place: null }, { isStep: true }),
  });
  const grid = createGrid({
    label: "Neurons by layer and token",
    onPick: ({ row, column }) =>
      selection.set({ place: `${row}.${firstPosition + column}` }, { isStep: true }),
  });
  grid.element.classList.add("is-tall");
  const [finding, caveat] = [html("p", { class: "cause-finding" }), html("p", { class: "hint" }, CAVEAT)];
  const faint = html("p", { class: "cause-finding" });
  const [offHint, mapHint] = [html("p", { class: "hint" }), html("p", { class: "hint" })];
  const list = html("div", { class: "circuit-list stack is-tight" });
  const offButton = html(
    "button",
    { type: "button", class: "button is-primary", onclick: switchTheseOff },
    "Switch these off",
  );
  const content = html(
    "div",
    { class: "stack" },
    finding,
    caveat,
    html(
      "div",
      { class: "beside" },
      html(
        "div",
        { class: "stack" },
        titled(CURVE_TITLE, chart.element),
        source.derive && html("div", { class: "row" }, offButton, offHint),
        runner.element,
        titled("Where they are", mapHint, legend(CELL_SCALE), grid.element),
      ),
      list,
    ),
  );
  const result = html("div", { class: "stack patching-result" }, panel.beside(slot.element));
  const form = createContrastForm(context, result, { guide: GUIDE, action: "Find the circuit" });
  /** @type {CircuitNeuron[]} Those that the sentence is about. None if the runs barely differ. */
  let chosen = [];
  let firstPosition = 0;
  let listedFor = "";

  function switchTheseOff() {
    const places = chosen.map(({ layer, index, position }) => ({ layer, index, positions: [position] }));
    switchOff(context, runner, places);
  }

  /** @param {Circuit & Contrast} found */
  function draw(found) {
    const words = contrastWords(context, alternative, found);
    chosen = [];
    if (barelyDiffers(found) || !found.neurons.length) {
      const advice =
        "The two runs barely differ, so there is no circuit to find. Change a word that matters more.";
      setChildren(faint, words.standing, advice);
      return faint;
    }
    const { point, headline } = verdictOn(found, selection.text("copied"));
    chosen = found.neurons.slice(0, point.size);
    const these = point.size === 1 ? "the first neuron" : `the first ${point.size} neurons`;
    setChildren(
      finding,
      html("b", {}, headline),
      " ",
      words.standing,
      `Copying ${these} back ${alternative.piece() ? "makes it" : "brings it to"} ${words.measure(point.value)}, ` +
        `which is ${spelledShare(found, point.value)} of the gap on a log scale.`,
    );
    offHint.textContent = `Runs this trace again with ${these} set to zero at ${point.size === 1 ? "its token" : "their tokens"}. Click the curve for another number.`;
    mapHint.textContent = `A cell counts its neurons among the first ${found.neurons.length}, and is ringed if it has ${point.size === 1 ? "" : "one of "}${these}.`;
    chart.draw(curveChart(found));
    chart.select(found.curve.indexOf(point));
    const layers = trace.info.shape?.num_layers ?? 0;
    const map = placesMap(found, { ...words, layers, end: token(), copied: point.size });
    const [row, position] = selection.text("place")?.split(".").map(Number) ?? [];
    firstPosition = map.first;
    grid.draw(map.data);
    grid.select({ row, column: position - firstPosition });
    const here = found.neurons.filter((neuron) => neuron.layer === row && neuron.position === position);
    drawList(found, here, here.length ? `In layer ${row} at ${words.positionName(position)}` : null);
    return content;
  }

  /**
   * The neurons of the selected cell, or else the first. Their buttons keep the focus while these stay the same.
   * @param {Circuit} found
   * @param {CircuitNeuron[]} inCell
   * @param {string | null} cellName
   */
  function drawList(found, inCell, cellName) {
    const listed = cellName ? inCell : found.neurons.slice(0, Math.max(chosen.length, FEWEST_LISTED));
    const state = JSON.stringify([cellName, listed]);
    if (state === listedFor) return;
    listedFor = state;
    const rows = listed.map((neuron) => {
      const rank = found.neurons.indexOf(neuron) + 1;
      const together = found.curve.find(({ size }) => size === rank);
      return [
        panel.opener(neuron),
        chip(trace.tokens[neuron.position]),
        spelledShare(found, neuron.value),
        together ? spelledShare(found, together.value) : NO_VALUE,
      ];
    });
    const back = { type: "button", class: "button is-small", onclick: () => selection.set({ place: null }) };
    setChildren(
      list,
      html("h3", {}, cellName ?? `The ${counted(listed.length, "neuron")} ranked highest`),
      table(["Neuron", "At", "Alone", "Together"], rows),
      html(
        "p",
        { class: "hint" },
        "A neuron is named layer.index. It closes so much of the gap alone, and together with all that rank higher.",
      ),
      cellName && html("div", {}, html("button", back, "List the highest ranked")),
    );
  }

  /** @param {Circuit & Contrast} found */
  function show(found) {
    form.onAnswer(found);
    return draw(found);
  }

  return {
    element: form.element,
    update() {
      const b = selection.text("corrupted");
      result.hidden = !b;
      if (b) slot.ask(b, { token: token(), versus_token_id: alternative.id() }, show, draw);
      else slot.show(null);
      panel.update();
    },
    figures: () => [
      slot.answer() && chosen.length > 0
        ? {
            name: "Circuit",
            title: `Circuit of neurons for ${tokenName(trace, token())}`,
            pictures: [
              html("p", {}, `Changed to: ${printable(slot.answer().prompt)}`),
              finding,
              html("h3", {}, CURVE_TITLE),
              chart.picture,
              mapHint,
              legend(CELL_SCALE),
              html("div", { class: "figure-row" }, grid.snapshot(), forFigure(list)),
              caveat,
            ],
          }
        : null,
      panel.figure(),
    ],
  };
}
