/**
 * Every head's score over the text: laid out by layer and head, or sorted.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { HeadScores } from "heatmap/lib/types.js"
 * @typedef {Exclude<keyof HeadScores, "tokens">} Score
 * @typedef {{ place: number, head: number }} Head `place` is among the probed layers.
 */

import { checkbox, dropdown, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { layerHeight, strongestPlace } from "heatmap/components/grid-drawing.js";
import { legend } from "heatmap/components/legend.js";
import { titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { decimal, range, whole } from "heatmap/lib/numbers.js";
import { amountScale } from "heatmap/lib/scales.js";
import { layerPlace } from "heatmap/pages/trace/readings.js";

/** @type {Record<Score, string>} */
const NAMES = { previous_token: "Previous-token", induction: "Induction", sink: "Sink", entropy: "Entropy" };
const SCORES = /** @type {Score[]} */ (Object.keys(NAMES));

/**
 * @param {Selection} selection
 * @param {number[]} layers
 * @param {HeadScores} scores
 */
export function createHeadGrid(selection, layers, scores) {
  const columns = scores.sink[0].length;
  const everyHead = layers.flatMap((_, place) => range(0, columns).map((head) => ({ place, head })));
  const covered = scores.tokens
    ? `positions ${whole(scores.tokens[0])} to ${whole(scores.tokens[1] - 1)}`
    : "the whole text";
  let order = everyHead;
  const picker = dropdown(
    "Score",
    SCORES.map((score) => [score, NAMES[score]]),
    (score) => selection.set({ score }),
  );
  const sorter = checkbox("Sort, highest first", (sort) => selection.set({ sort }));
  const grid = createGrid({
    label: "Heads",
    onPick({ row, column }, how) {
      const { place, head } = order[row * columns + column];
      selection.set({ layer: layers[place], head }, how);
    },
  });
  grid.element.classList.add("is-tall");
  const [heading, key] = [html("span"), html("div")];

  /** @param {Head} head */
  const nameOf = ({ place, head }) => `${layers[place]}.${head}`;
  /** @param {Head} head @param {Score} score */
  const scoreOf = ({ place, head }, score) => scores[score]?.[place][head] ?? null;
  const chosen = () => selection.choice("score", SCORES);
  const isSorted = () => selection.flag("sort") && scores[chosen()] !== null;

  function draw() {
    const [score, sorted] = [chosen(), isSorted()];
    const scale =
      score === "entropy"
        ? amountScale("Entropy, nats", 0, Math.ceil(Math.max(1, ...scores.entropy.flat())))
        : amountScale(`${NAMES[score]} score`, 0, 0.8);
    order = sorted
      ? everyHead.toSorted((a, b) => Number(scoreOf(b, score)) - Number(scoreOf(a, score)))
      : everyHead;
    heading.textContent = sorted
      ? `Heads, named layer.head, from the highest score ${scores.tokens ? `over ${covered} ` : ""}down`
      : `Each head's score over ${covered}`;
    picker.set(score);
    sorter.set(selection.flag("sort"));
    const unknown = html("p", { class: "hint" }, "Induction is unknown, as no token in this text repeats.");
    setChildren(key, scores[score] ? legend(scale) : unknown);
    grid.draw({
      strongest: sorted ? { row: 0, column: 0 } : strongestPlace(scores[score] ?? [[0]]),
      rows: layers.length,
      columns,
      cellWidth: 38,
      maxCellWidth: 88,
      cellHeight: layerHeight(layers.length),
      corner: sorted ? "rank" : "layer",
      rowLabel: (row) => String(sorted ? row * columns + 1 : layers[row]),
      columnLabel: (column) => (sorted ? `+${column}` : `H${column}`),
      cell(row, column) {
        const head = order[row * columns + column];
        const value = scoreOf(head, score);
        const text = sorted ? nameOf(head) : value === null ? "" : decimal(value, 2);
        return { swatch: scale.swatch(value), text };
      },
      describe(row, column) {
        const head = order[row * columns + column];
        const all = SCORES.map((name) => `${NAMES[name].toLowerCase()} ${decimal(scoreOf(head, name))}`);
        return `Head ${nameOf(head)}: ${all.join(", ")}`;
      },
    });
    const [place, head] = [layerPlace(selection, layers), selection.index("head", columns)];
    const at = order.findIndex((other) => other.place === place && other.head === head);
    grid.select(
      at < 0 ? { row: sorted ? null : place } : { row: Math.floor(at / columns), column: at % columns },
    );
  }

  return {
    element: titled(heading, toolbar([picker.element, sorter.element]), grid.element, key),
    draw,
    snapshot: () => titled(heading.textContent, grid.snapshot(), key.cloneNode(true)),
  };
}
