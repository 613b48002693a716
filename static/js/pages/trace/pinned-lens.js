/**
 * The pinned tokens' way through the layers, under the logit lens.
 *
 * @import { Pin } from "heatmap/lib/pins.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip } from "heatmap/components/controls.js";
import { table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { exactChance, range, whole } from "heatmap/lib/numbers.js";
import { pinnedIds } from "heatmap/lib/pins.js";
import { fit, quoted } from "heatmap/lib/tokens.js";
import { createLayerChart, layerPlace } from "heatmap/pages/trace/readings.js";

const CHART_HEIGHT = 200;
// A chart has four colours, and its key must fit a phone.
const PINS_IN_A_CHART = 3;

/**
 * @param {ViewContext} context
 * @param {number[]} layers Those that the lens read.
 */
export function createPinnedLens({ trace, selection, source, token, closed }, layers) {
  const slot = createAnswerSlot(source.ask, closed);
  let redraw = () => {};

  /** @param {{ pins: Pin[] }} answer */
  function show({ pins }) {
    const numbers = html("div");
    const groups = range(0, Math.ceil(pins.length / PINS_IN_A_CHART)).map((group) => ({
      chart: createLayerChart(selection, layers, "The pinned tokens' rank", CHART_HEIGHT),
      series: pins.slice(group * PINS_IN_A_CHART, (group + 1) * PINS_IN_A_CHART).map((pin) => ({
        label: fit(quoted(pin), 11),
        values: layers.map((layer) => pin.ranks[layer]),
      })),
    }));
    redraw = () => {
      const layer = layers[layerPlace(selection, layers)];
      for (const { chart, series } of groups) {
        const title = series.length > 1 ? "Rank" : `Rank of ${series[0].label}, by layer`;
        chart.draw({ title, series, format: whole, isRank: true });
      }
      const rows = pins.map((pin) => [chip(pin), exactChance(pin.logprobs[layer]), whole(pin.ranks[layer])]);
      setChildren(
        numbers,
        titled(`Pinned, at layer ${layer}`, table(["Token", "Probability", "Rank"], rows)),
      );
    };
    redraw();
    const charts = html(
      "div",
      { class: "split is-dense" },
      groups.map(({ chart }) => chart.element),
    );
    return html("div", { class: "beside", id: "pinned-lens" }, charts, numbers);
  }

  return {
    element: slot.element,
    pictures: () => [...slot.element.querySelectorAll("#pinned-lens")],
    update() {
      const query = { token_ids: pinnedIds(selection, trace).join(), token: token() };
      slot.element.hidden = !query.token_ids || !query.token;
      if (slot.element.hidden) slot.show(null);
      else slot.ask("pins/lens", query, show, redraw);
    },
  };
}
