/**
 * What Words, Parts, Patching and Circuit share: the rival that the selected token is weighed against.
 *
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {ReturnType<typeof createAlternative>} Alternative
 * @typedef {Omit<View, "update"> & { update: () => void }} Panel
 */
import { createSlot } from "heatmap/components/slot.js";
import { html } from "heatmap/lib/dom.js";
import { noReading } from "heatmap/pages/trace/readings.js";
import { createAlternative } from "heatmap/pages/trace/why/alternative.js";

/**
 * @param {ViewContext} context
 * @param {(context: ViewContext, alternative: Alternative) => Panel} createPanel
 * @returns {View}
 */
export function mountWithRival(context, createPanel) {
  const { token, text } = context;
  const alternative = createAlternative(context, () => update());
  const panel = createPanel(context, alternative);
  const slot = createSlot();

  function update() {
    alternative.update();
    slot.show(token() ? panel.element : noReading(0));
    if (token()) panel.update();
    else text.paint(null);
  }

  return {
    element: html("div", { class: "cause stack" }, alternative.element, slot.element),
    update,
    figures: () => (token() ? (panel.figures?.() ?? [panel.figure?.() ?? null]) : []),
  };
}
