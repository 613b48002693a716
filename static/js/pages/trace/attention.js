/**
 * The Attention view. The mean of a layer's heads is in its part; one head's weights are asked for.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { HeadRows } from "heatmap/pages/trace/attention/matrix.js"
 * @import { Weights } from "heatmap/pages/trace/attention/weights.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { checkbox, dropdown, toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { Refusal } from "heatmap/lib/http.js";
import { range } from "heatmap/lib/numbers.js";
import { createHeadGrid } from "heatmap/pages/trace/attention/heads.js";
import { createMatrix } from "heatmap/pages/trace/attention/matrix.js";
import { createSummaries } from "heatmap/pages/trace/attention/summaries.js";
import { createWeightedText, weightScale } from "heatmap/pages/trace/attention/weights.js";
import { layerPlace, noReading, tokenName } from "heatmap/pages/trace/readings.js";

// The text keeps the last head's colours this long, so that it does not flash between two heads.
const PATIENCE_MS = 400;
// A matrix grows with the square of the text, so a longer one is read a few rows at a time.
const WHOLE_MATRIX_TOKENS = 2048;
const ROWS = 16;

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
  /** @type {Token[]} A position can look at tokens outside the page's window. */
  let allTokens = [];
  /** @param {number} position */
  const tokenAt = (position) => allTokens[position] ?? trace.tokens[position];
  const text = createWeightedText(context, tokenAt);
  const heads = head_scores && createHeadGrid(selection, layers, head_scores);
  const matrix = createMatrix(context, tokenAt);
  const slot = createAnswerSlot(source.ask, closed);
  const matrixPart = html("div", { class: "stack" }, html("hr"), matrix.element);
  const noWeights = html("div");
  const summaries = createSummaries(context);
  /** @type {HeadRows | null} */
  let shown = null;
  let fallback = 0;
  let asked = "";

  const layer = () => layers[layerPlace(selection, layers)];

  const head = () => selection.index("head", headCount);

  /** The selected head, and which of its rows to ask for. */
  function headQuery() {
    const [query, position, count] = [
      { layer: layer(), head: head() },
      Math.max(0, token() - 1),
      trace.tokens.length,
    ];
    const start = position - (position % ROWS);
    const rows = { start: start || null, end: start + ROWS < count ? start + ROWS : null };
    return (
      source.heldQuery("attention", query, position) ??
      (count > WHOLE_MATRIX_TOKENS ? { ...query, ...rows } : query)
    );
  }

  /** @returns {Weights | null} Null too while a head is awaited, as the mean would pass for its weights. */
  function weights() {
    if (shown) {
      const row = shown.rows[token() - 1 - shown.start]?.slice(0, token());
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
    asked = JSON.stringify(headQuery());
    if (shown && token() > 0 && !shown.rows[token() - 1 - shown.start]) shown = null;
    const listed = [text.list, noWeights];
    if (head() === null) {
      shown = null;
      return slot.show(listed);
    }
    fallback = setTimeout(forgetHead, PATIENCE_MS);
    slot.ask("attention", headQuery(), (answer) => {
      clearTimeout(fallback);
      shown = { name: `${layer()}.${head()}`, rows: answer.matrix, start: answer.start ?? 0 };
      drawWeights();
      matrix.draw(shown);
      return listed;
    });
  }

  source.allTokens().then(
    (tokens) => {
      allTokens = tokens;
      if (!tokens.length || closed.aborted) return;
      drawWeights();
      if (shown) matrix.draw(shown);
    },
    (error) => {
      // Tokens outside the window then keep their position and go without their text.
      if (!(error instanceof Refusal)) throw error;
    },
  );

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
      if (!changed || JSON.stringify(headQuery()) !== asked) loadHead();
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
