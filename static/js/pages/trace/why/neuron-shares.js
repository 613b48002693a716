/**
 * The MLPs' share in the token's lead, split into neurons: those of the selected MLP, or of them all.
 *
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { NeuronPanel } from "heatmap/pages/trace/why/neuron-panel.js"
 * @import { Alternative } from "heatmap/pages/trace/why.js"
 * @typedef {{ layer: number, index: number, activation: number, share: number }} NeuronShare
 * @typedef {{ total: number, neurons: NeuronShare[], others: number, rest: number }} NeuronShares
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { checkbox } from "heatmap/components/controls.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { signed } from "heatmap/lib/numbers.js";
import { forFigure } from "heatmap/pages/trace/why/neuron-panel.js";

const LISTED = 10;

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @param {NeuronPanel} panel
 */
export function createNeuronShares({ trace, selection, token, source, closed }, alternative, panel) {
  const { unavailable, shape } = trace.info;
  const isOffered = !unavailable.neurons && source.canAnswer("attribution/neurons");
  const slot = createAnswerSlot(source.ask, closed);
  const ofAll = checkbox("Split all MLPs into neurons", (isOn) => selection.set({ all_neurons: isOn }));

  /** @type {(shares: NeuronShares, layer: number | null) => HTMLElement} */
  function draw({ total, neurons, others, rest }, layer) {
    const unlisted = neurons.slice(LISTED).reduce((sum, { share }) => sum + share, others);
    const largest = Math.abs(neurons[0]?.share) || 1;
    const rows = [
      ...neurons
        .slice(0, LISTED)
        .map((neuron) => [
          panel.opener(neuron),
          [signed(neuron.share), bar(neuron.share / largest, { isSigned: true })],
        ]),
      ["All other neurons", signed(unlisted)],
      [trace.info.edits.length ? "Biases and edits" : "Biases", signed(rest)],
      [html("b", {}, "Total"), html("b", {}, signed(total))],
    ];
    const whose = layer === null ? "all MLPs" : `MLP ${layer}`;
    return titled(`The largest neurons of ${whose}`, table(["Neuron", "Share"], rows));
  }

  return {
    element: html(
      "div",
      { class: "neuron-shares stack is-tight", hidden: !isOffered },
      ofAll.element,
      slot.element,
    ),
    update() {
      const isAll = selection.flag("all_neurons");
      const isMlp = !isAll && selection.text("head") === "mlp";
      const layer = isMlp ? selection.index("layer", shape?.num_layers ?? 0) : null;
      ofAll.set(isAll);
      if (!isOffered || (!isAll && layer === null)) return slot.show(null);
      const query = { token: token(), versus_token_id: alternative.id(), layer };
      slot.ask(
        "attribution/neurons",
        query,
        (shares) => draw(shares, layer),
        () => {},
      );
    },
    /** For a figure. */
    snapshot: () => slot.answer() && forFigure(slot.element),
  };
}
