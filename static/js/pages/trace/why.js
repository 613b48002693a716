/**
 * The Why-this-token view: the words that caused a token, the parts that wrote it, patching and steering.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {ReturnType<typeof createAlternative>} Alternative
 * @typedef {{ element: HTMLElement, update: () => void, figure?: () => Figure | null }} Panel
 */
import { createSlot } from "heatmap/components/slot.js";
import { find, html } from "heatmap/lib/dom.js";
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
  /** @type {[string, string, Panel | null][]} */
  const listed = [
    ["Words", "Which words", createWords(context, alternative)],
    ["Attribution", "Which parts wrote it: direct attribution", createAttribution(context, alternative)],
    [
      "Patching",
      "Which parts carry a change: activation patching",
      source.patching && createPatching(context, alternative),
    ],
    ["Steering", "Steering", source.derive && createSteering(context)],
  ];
  // A link to a patching map opens on that map.
  if (context.selection.text("corrupted")) listed.unshift(...listed.splice(2, 1));
  const panels = listed.flatMap(([name, title, panel]) => (panel ? { name, title, ...panel } : []));
  const sections = panels.map(({ title, element }) =>
    html(
      "section",
      { class: "cause stack", "aria-label": title },
      html("h3", { tabindex: -1 }, title),
      element,
    ),
  );
  const jumps = html(
    "nav",
    { class: "cause-jumps", "aria-label": "Panels" },
    panels
      .map(({ name }, place) => {
        const heading = find("h3", sections[place]);
        const onclick = () => {
          heading.scrollIntoView({ block: "start" });
          heading.focus({ preventScroll: true });
        };
        return html("button", { type: "button", class: "link", onclick }, `${name} ↓`);
      })
      .slice(1),
  );
  const slot = createSlot();

  function update() {
    alternative.update();
    slot.show(token() ? sections : noReading(0));
    jumps.hidden = !token();
    if (!token()) return text.paint(null);
    for (const panel of panels) panel.update();
  }

  const figures = () => (token() ? panels.flatMap((panel) => panel.figure?.() ?? []) : []);
  return {
    element: html(
      "div",
      { class: "stack" },
      html("div", { class: "cause-head" }, alternative.element, jumps),
      slot.element,
    ),
    update,
    figures,
  };
}
