/**
 * The Attention view. The mean of a layer's heads is stored; one head's weights are asked for.
 *
 * @import { Weights } from "heatmap/pages/trace/attention/weights.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { checkbox, dropdown, toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { range } from "heatmap/lib/numbers.js";
import { createHeadGrid } from "heatmap/pages/trace/attention/heads.js";
import { createMatrix } from "heatmap/pages/trace/attention/matrix.js";
import { createSummaries } from "heatmap/pages/trace/attention/summaries.js";
import { createWeightedText, weightScale } from "heatmap/pages/trace/attention/weights.js";
import { layerPlace, noReading, tokenName } from "heatmap/pages/trace/readings.js";

// The text keeps the last head's colours this long, so that it does not flash between two heads.
const PATIENCE_MS = 400;

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { trace, selection, token, source, closed } = context;
  const { attention } = context.parts;
  const { layers, head_scores } = attention;
  const headCount = head_scores ? attention.num_attention_heads : 0;
  const layerPicker = dropdown(
    "Layer",
    layers.map((layer) => [layer, String(layer)]),
    (layer) => selection.set({ layer }),
  );
  const headOptions = range(0, headCount).map(
    (head) => /** @type {[number, string]} */ ([head, String(head)]),
  );
  const headPicker = dropdown("Head", [["", "Mean of all"], ...headOptions], (head) =>
    selection.set({ head: head || null }),
  );
  const skipper = checkbox("Leave the first token out of the scale", (skip_first) =>
    selection.set({ skip_first }),
  );
  const text = createWeightedText(context);
  const heads = head_scores && createHeadGrid(selection, layers, head_scores);
  const matrix = createMatrix(context);
  const slot = createAnswerSlot(source.ask, closed);
  const matrixPart = html("div", { class: "stack" }, html("hr"), matrix.element);
  const noWeights = html("div");
  const summaries = createSummaries(context);
  /** @type {{ name: string, rows: number[][] } | null} */
  let shown = null;
  let fallback = 0;

  const layer = () => layers[layerPlace(selection, layers)];

  const head = () => selection.index("head", headCount);

  /** @returns {Weights | null} Null too while a head is awaited, as the mean would pass for its weights. */
  function weights() {
    if (shown) {
      const row = shown.rows[token() - 1]?.slice(0, token());
      return row ? { name: `head ${shown.name}`, byPosition: new Map(row.entries()), onFirst: row[0] } : null;
    }
    if (head() !== null) return null;
    const [reading, place] = [token() - attention.first_token, layerPlace(selection, layers)];
    const [positions, values] = [attention.top_positions[reading], attention.top_weights[reading]];
    if (!positions) return null;
    return {
      name: `layer ${layer()}, mean of its heads`,
      byPosition: new Map(positions[place].map((position, order) => [position, values[place][order]])),
      onFirst: attention.bos_weight[reading][place],
    };
  }

  function drawWeights() {
    const now = weights();
    text.draw(now);
    setChildren(noWeights, !now && (shown || head() === null) && noReading(token()));
    matrixPart.hidden = !shown;
  }

  function forgetHead() {
    shown = null;
    drawWeights();
  }

  function loadHead() {
    layerPicker.set(layer());
    headPicker.set(head() ?? "");
    clearTimeout(fallback);
    const listed = [text.list, noWeights];
    if (head() === null) {
      shown = null;
      return slot.show(listed);
    }
    fallback = setTimeout(forgetHead, PATIENCE_MS);
    slot.ask("attention", { layer: layer(), head: head() }, (answer) => {
      clearTimeout(fallback);
      shown = { name: `${layer()}.${head()}`, rows: answer.matrix };
      drawWeights();
      matrix.draw(shown.name, shown.rows);
      return listed;
    });
  }

  const controls = [layerPicker.element, heads && headPicker.element, skipper.element];
  return {
    element: html(
      "div",
      { class: "stack" },
      toolbar(controls, text.finding),
      html("div", { class: "beside is-led" }, slot.element, heads?.element),
      matrixPart,
      html("hr"),
      summaries.element,
    ),
    update(changed) {
      if (!changed || changed.has("layer") || changed.has("head")) loadHead();
      skipper.set(selection.flag("skip_first"));
      drawWeights();
      if (changed?.size !== 1 || !changed.has("token")) heads?.draw();
      if (shown) matrix.update(changed);
      summaries.draw();
    },
    figures() {
      const key = legend(weightScale(selection.flag("skip_first")));
      const title = `Attention while predicting ${tokenName(trace, token())}`;
      return [
        { name: "On the text", title, pictures: [key, text.finding, context.text.snapshot(), text.list] },
        shown ? { name: "The matrix", title: "Attention", pictures: [key, matrix.snapshot()] } : null,
        heads ? { name: "All heads", title: "Attention heads", pictures: [heads.snapshot()] } : null,
        summaries.element.hidden ? null : { name: "By layer", title, pictures: [summaries.element] },
      ];
    },
  };
}
