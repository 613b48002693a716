/**
 * The Layers view: the logit lens's first choice at every layer, and the selected token's way up.
 *
 * @import { Lens, Piece } from "heatmap/lib/types.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 */
import { chip, toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { createSlot } from "heatmap/components/slot.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { decimal, ordinal, percent, whole } from "heatmap/lib/numbers.js";
import { shareScale } from "heatmap/lib/scales.js";
import { fit, label, quoted } from "heatmap/lib/tokens.js";
import { createPinnedLens } from "heatmap/pages/trace/pinned-lens.js";
import {
  createLayerChart,
  createLayerGrid,
  layerPlace,
  noReading,
  tokenName,
} from "heatmap/pages/trace/readings.js";

const CHART_HEIGHT = 260;
const SCALE = shareScale("Probability of the layer's first choice");

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { trace, selection, token } = context;
  const { lens } = context.parts;
  const grid = createLayerGrid(context, lens, {
    name: "Each layer's first choice",
    readings: lens.top_ids.length,
    hasText: true,
  });
  grid.draw(
    (reading, place) => ({
      swatch: SCALE.swatch(lens.top_probs[reading][place][0]),
      text: label(pieceOf(lens, lens.top_ids[reading][place][0])),
      isMarked: lens.selected_rank[reading][place] === 1,
    }),
    (reading, place) =>
      `the first choice is ${quoted(pieceOf(lens, lens.top_ids[reading][place][0]))}, ` +
      `at ${percent(lens.top_probs[reading][place][0])}.`,
  );

  const finding = html("p", { class: "finding" });
  const probability = createLayerChart(selection, lens.layers, "The token's probability", CHART_HEIGHT);
  const rank = createLayerChart(selection, lens.layers, "The token's rank", CHART_HEIGHT);
  const choices = html("div");
  const panels = html(
    "div",
    { class: "beside" },
    html("div", { class: "split is-dense" }, probability.element, rank.element),
    choices,
  );
  const detail = createSlot();
  const pinned = createPinnedLens(context, lens.layers);
  const unnormed = lens.final_norm === false;

  return {
    element: html(
      "div",
      { class: "stack" },
      toolbar(finding, legend(SCALE)),
      unnormed &&
        html(
          "p",
          { class: "hint" },
          "Read without the final norm, so even the last layer differs from the model's prediction.",
        ),
      grid.element,
      detail.element,
      pinned.element,
    ),
    update() {
      grid.follow();
      pinned.update();
      const reading = token() - lens.first_token;
      const [probs, ranks] = [lens.selected_prob[reading], lens.selected_rank[reading]];
      setChildren(finding, ranks ? [chip(trace.tokens[token()]), ` ${firstLead(lens.layers, ranks)}`] : []);
      detail.show(ranks ? panels : noReading(token()));
      if (!ranks) return;
      const name = fit(quoted(trace.tokens[token()]), 16);
      probability.draw({
        title: `Probability of ${name}, by layer`,
        series: [{ label: "probability", values: probs }],
        isShare: true,
      });
      rank.draw({
        title: `Rank of ${name}, by layer`,
        series: [{ label: "rank", values: ranks }],
        format: whole,
        isRank: true,
      });
      setChildren(choices, choicesOf(lens, reading, layerPlace(selection, lens.layers)));
    },
    figures() {
      const name = `Logit lens${unnormed ? ", without the final norm" : ""}`;
      const [at, pins] = [tokenName(trace, token()), pinned.pictures()];
      return [
        {
          name: "Every token",
          title: `${name}: each layer's first choice, ringed where it is the token that came`,
          pictures: [grid.snapshot()],
          scale: SCALE,
        },
        panels.isConnected
          ? { name: "The selected token", title: `${name}: ${at}, by layer`, pictures: [finding, panels] }
          : null,
        pins.length
          ? { name: "Pinned tokens", title: `${name}: pins, in place of ${at}`, pictures: pins }
          : null,
      ];
    },
  };
}

/**
 * @param {Lens} lens
 * @param {number} id
 * @returns {Piece}
 */
function pieceOf(lens, id) {
  return lens.vocabulary[id] ?? { token: "" };
}

/**
 * The rest of a sentence about a token: where it first leads, or how near it comes.
 * @param {number[]} layers
 * @param {number[]} ranks
 */
function firstLead(layers, ranks) {
  const best = Math.min(...ranks);
  const layer = layers[ranks.indexOf(best)];
  const last = ranks[ranks.length - 1];
  const isSubset = layers.some((number, place) => number !== place);
  const scope = isSubset ? " of those that were read" : "";
  if (best > 1)
    return `is the first choice in no layer${scope}. At best it is ${ordinal(best)}, at layer ${layer}.`;
  const ending = last === 1 ? "" : `, but is ${ordinal(last)} by layer ${layers[layers.length - 1]}`;
  return `becomes the first choice at layer ${layer}${scope}${ending}.`;
}

/**
 * @param {Lens} lens
 * @param {number} reading
 * @param {number} place
 */
function choicesOf(lens, reading, place) {
  const probs = lens.top_probs[reading][place];
  const rows = lens.top_ids[reading][place].map((id, order) => [
    chip(pieceOf(lens, id)),
    [percent(probs[order]), bar(probs[order])],
  ]);
  return titled(
    `Layer ${lens.layers[place]}'s choices`,
    table(["Token", "Probability"], rows),
    html("p", { class: "hint" }, `Entropy ${decimal(lens.entropy[reading][place])} nats`),
  );
}
