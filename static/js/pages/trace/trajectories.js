/**
 * The Trajectories view: the selected token's path through the layers, beside those of kept tokens.
 *
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ trajectories: Record<number, { x: number, y: number }[]>, pca_explained_variance: number[] }} Answer
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { checkbox, chip, dropdown, toolbar } from "heatmap/components/controls.js";
import { createPaths, pathSample } from "heatmap/components/paths.js";
import { table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { decimal, percent, range } from "heatmap/lib/numbers.js";
import { label } from "heatmap/lib/tokens.js";
import { shownRange } from "heatmap/lib/window.js";
import { layerPlace } from "heatmap/pages/trace/readings.js";

const MOST_PATHS = 8;
const KEPT_AT_FIRST = 3;

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount({ trace, selection, token, source, closed }) {
  const layers = range(0, trace.info.shape?.num_layers ?? 0);
  /** @param {number} position */
  const nameOf = (position) => `${position} ${label(trace.tokens[position])}`;
  const { start, end } = shownRange(trace);
  const adder = dropdown(
    "Add",
    [
      ["", "a token…"],
      ...range(start, end).map((position) => /** @type {[number, string]} */ ([position, nameOf(position)])),
    ],
    (position) => {
      adder.set("");
      selection.set({ paths: drawn().join(","), token: position });
    },
  );
  const normaliser = checkbox("Normalise", (normalize) => selection.set({ normalize }));
  const chosen = html("div", { class: "row", role: "group", "aria-label": "Tokens drawn", tabindex: -1 });
  const plot = createPaths({
    label: "Trajectories. Left and right move between layers, up and down between tokens.",
    // Keeping all that is drawn holds the picture still as the selection moves within it.
    onPick: ({ path, point }, how) =>
      selection.set({ paths: drawn().join(","), token: drawn()[path], layer: point }, how),
  });
  const numbers = html("div", { "aria-live": "polite" });
  const content = html("div", { class: "beside" }, plot.element, numbers);
  const slot = createAnswerSlot(source, closed);
  let asked = "";
  /** @type {Answer | null} */
  let answer = null;

  /** The kept positions and the selected one, in order. At first, the prompt's last few are kept. */
  function drawn() {
    const end = trace.prompt_length;
    const kept = selection.text("paths")?.match(/\d+/g)?.map(Number) ?? [];
    const others = selection.text("paths") === null ? range(Math.max(1, end - KEPT_AT_FIRST), end) : kept;
    const valid = others.filter((position) => position < trace.tokens.length);
    return [...new Set([token(), ...valid])].slice(0, MOST_PATHS).sort((a, b) => a - b);
  }

  /** @param {number} position */
  function remove(position) {
    const left = drawn().filter((other) => other !== position);
    selection.set({ paths: left.join(","), token: position === token() ? left[left.length - 1] : token() });
    chosen.focus();
  }

  function drawChosen() {
    const positions = drawn();
    const buttons = positions.map((position, place) =>
      html(
        "button",
        {
          type: "button",
          class: "button is-small",
          disabled: positions.length === 1,
          onclick: () => remove(position),
        },
        html("span", { class: "visually-hidden" }, "Remove"),
        pathSample(place),
        String(position),
        chip(trace.tokens[position]),
        html("span", { "aria-hidden": "true" }, "×"),
      ),
    );
    setChildren(chosen, buttons);
    adder.element.hidden = positions.length >= MOST_PATHS;
  }

  function drawAnswer() {
    if (!answer) return;
    const { trajectories, pca_explained_variance: variance } = answer;
    const [positions, layer] = [drawn(), layerPlace(selection, layers)];
    const [xTitle, yTitle] = [0, 1].map(
      (axis) => `PC${axis + 1}, ${percent(variance[axis])} of the variance`,
    );
    const paths = positions.map((position) => ({ label: nameOf(position), points: trajectories[position] }));
    plot.draw({ paths, xTitle, yTitle }, { path: positions.indexOf(token()), point: layer });
    const rows = positions.map((position, place) => [
      [pathSample(place), ` ${position} `, chip(trace.tokens[position])],
      decimal(trajectories[position][layer].x),
      decimal(trajectories[position][layer].y),
    ]);
    const note = "Paths end at their labels. The numbers along the selected one are layers.";
    setChildren(
      numbers,
      titled(
        `After layer ${layer}, ringed`,
        table(["Token", "PC1", "PC2"], rows),
        html("p", { class: "hint" }, note),
      ),
    );
  }

  return {
    element: html(
      "div",
      { class: "stack" },
      toolbar(chosen, [adder.element, normaliser.element]),
      slot.element,
    ),
    update() {
      const query = { positions: drawn().join(","), normalize: selection.flag("normalize") };
      if (JSON.stringify(query) === asked) return drawAnswer();
      [asked, answer] = [JSON.stringify(query), null];
      normaliser.set(query.normalize);
      drawChosen();
      slot.ask("trajectories", query, (given) => {
        answer = given;
        drawAnswer();
        return content;
      });
    },
    figure: () =>
      answer && {
        title: `Paths of the residual stream through the layers${selection.flag("normalize") ? ", normalised" : ""}`,
        pictures: [content],
      },
  };
}
