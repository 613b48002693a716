/**
 * The Why-this-token view: the words that caused a token, the parts that wrote it, patching and steering.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {ReturnType<typeof createAlternative>} Alternative
 * @typedef {{ element: HTMLElement, update: () => void, figure?: () => Figure | null }} Panel
 */
import { createSlot } from "heatmap/components/slot.js";
import { html } from "heatmap/lib/dom.js";
import { noReading } from "heatmap/pages/trace/readings.js";
import { createAlternative } from "heatmap/pages/trace/why/alternative.js";
import { createAttribution } from "heatmap/pages/trace/why/attribution.js";
import { createPatching } from "heatmap/pages/trace/why/patching.js";
import { createSteering } from "heatmap/pages/trace/why/steering.js";
import { createWords } from "heatmap/pages/trace/why/words.js";

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { token, source, text } = context;
  const alternative = createAlternative(context, () => update());
  /** @type {[string, Panel | null][]} */
  const listed = [
    ["Which words", createWords(context, alternative)],
    ["Which parts wrote it: direct attribution", createAttribution(context, alternative)],
    [
      "Which parts carry a change: activation patching",
      source.patching && createPatching(context, alternative),
    ],
    ["Steering", source.derive && createSteering(context)],
  ];
  // A link to a patching map opens on that map.
  if (context.selection.text("corrupted")) listed.unshift(...listed.splice(2, 1));
  const panels = listed.flatMap(([title, panel]) => (panel ? { title, ...panel } : []));
  const sections = panels.map(({ title, element }) =>
    html("section", { class: "cause stack", "aria-label": title }, html("h3", {}, title), element),
  );
  const slot = createSlot();

  function update() {
    alternative.update();
    slot.show(token() ? sections : noReading(0));
    if (!token()) return text.paint(null);
    for (const panel of panels) panel.update();
  }

  const figures = () => (token() ? panels.flatMap((panel) => panel.figure?.() ?? []) : []);
  return {
    element: html("div", { class: "stack" }, alternative.element, slot.element),
    update,
    figures,
  };
}
