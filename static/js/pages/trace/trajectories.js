/**
 * The Trajectories view: the selected token's path through the layers, beside those of kept tokens.
 *
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ trajectories: Record<number, { x: number, y: number }[]>, pca_explained_variance: number[] }} Answer
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { checkbox, chip, toolbar } from "heatmap/components/controls.js";
import { createPaths, pathSample } from "heatmap/components/paths.js";
import { table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { decimal, percent, range } from "heatmap/lib/numbers.js";
import { label } from "heatmap/lib/tokens.js";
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
  const adder = html("button", { type: "button", class: "button is-small", onclick: keepSelected });
  const note = html("p", { class: "hint", role: "status" });
  const normaliser = checkbox("Normalise", (normalize) => selection.set({ normalize }));
  const chosen = html("div", { class: "row", role: "group", "aria-label": "Tokens drawn", tabindex: -1 });
  const plot = createPaths({
    label: "Trajectories. Left and right move between layers, up and down between tokens.",
    // Keeping all that is drawn holds the picture still as the selection moves within it.
    onPick: ({ path, point }, how) =>
      selection.set({ paths: held(), token: drawn()[path], layer: point }, how),
  });
  const numbers = html("div", { "aria-live": "polite" });
  const content = html("div", { class: "beside" }, plot.element, numbers);
  const slot = createAnswerSlot(source.ask, closed);

  /** The positions that stay when the selection moves. At first, the last few that a person wrote. */
  function kept() {
    const lastTurn = trace.blocks.findLastIndex(
      ({ start, is_folded }) => !is_folded && start < trace.prompt_length,
    );
    const end = (lastTurn >= 0 && trace.blocks[lastTurn + 1]?.start) || trace.prompt_length;
    const listed = selection.text("paths");
    const positions =
      listed === null
        ? range(Math.max(1, end - KEPT_AT_FIRST), end)
        : (listed.match(/\d+/g) ?? []).map(Number);
    return [...new Set(positions)].filter((position) => position < trace.tokens.length);
  }

  /** The selected position, then the kept ones. */
  const wanted = () => [...new Set([token(), ...kept()])];
  /** @param {number[]} positions */
  const inOrder = (positions) => positions.toSorted((a, b) => a - b);
  const drawn = () => inOrder(wanted().slice(0, MOST_PATHS));
  /** All that is drawn, as `paths`, unless keeping the selected token would lose a kept one. */
  const held = () => inOrder(wanted().length > MOST_PATHS ? kept() : wanted()).join(",");

  function keepSelected() {
    selection.set({ paths: held() });
    chosen.focus();
  }

  /** @param {number} position */
  function remove(position) {
    const left = inOrder(kept().filter((other) => other !== position));
    selection.set({ paths: left.join(","), token: position === token() ? left[left.length - 1] : token() });
    chosen.focus();
  }

  function drawAdder() {
    const [leftOut, isKept] = [wanted().slice(MOST_PATHS), kept().includes(token())];
    setChildren(adder, "Keep ", chip(trace.tokens[token()]));
    adder.hidden = isKept;
    adder.disabled = leftOut.length > 0;
    note.className = leftOut.length ? "notice is-warning" : "hint";
    note.textContent = leftOut.length
      ? `At most ${MOST_PATHS} paths are drawn, so this leaves out ${leftOut.map(nameOf).join(", ")}. Remove one to make room.`
      : "Select a token in the text to draw its path. Keep it, and it stays when you select another.";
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
  }

  /** @param {Answer} answer */
  function drawAnswer({ trajectories, pca_explained_variance: variance }) {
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
    const guide = "Paths end at their labels. The numbers along the selected one are layers.";
    setChildren(
      numbers,
      titled(
        `After layer ${layer}, ringed`,
        table(["Token", "PC1", "PC2"], rows),
        html("p", { class: "hint" }, guide),
      ),
    );
    return content;
  }

  return {
    element: html(
      "div",
      { class: "stack" },
      toolbar([chosen, adder], normaliser.element),
      note,
      slot.element,
    ),
    update() {
      drawAdder();
      const query = { positions: drawn().join(","), normalize: selection.flag("normalize") };
      if (!slot.ask("trajectories", query, drawAnswer)) return;
      normaliser.set(query.normalize);
      drawChosen();
    },
    figure: () =>
      slot.answer() && {
        title: `Paths of the residual stream through the layers${selection.flag("normalize") ? ", normalised" : ""}`,
        pictures: [content],
      },
  };
}
