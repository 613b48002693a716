/**
 * One head's matrix, or some of its rows. A row is the position that looks, so it belongs to the token after it.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ name: string, rows: number[][], start: number }} HeadRows `start` is the first row's position.
 */
import { checkbox } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { clamp, percent, range, whole } from "heatmap/lib/numbers.js";
import { label, quoted } from "heatmap/lib/tokens.js";
import { weightSwatch } from "heatmap/pages/trace/attention/weights.js";

// Zoomed out, a long text is pooled into at most this many cells a side.
const OVERVIEW_CELLS = 64;
const FITS_UP_TO = 20;
const HEIGHT = 480;

/**
 * @param {ViewContext} context
 * @param {(position: number) => Token} tokenAt
 */
export function createMatrix({ trace, selection, token }, tokenAt) {
  const count = trace.tokens.length;
  const heading = html("h3");
  const zoom = checkbox("Zoom out", (overview) => selection.set({ overview }));
  let isPicking = false;
  const grid = createGrid({
    label: "Attention matrix",
    onPick({ row }, how) {
      const position = start + row * rowBlock();
      if (position + 1 >= count || row === selectedRow()) return;
      isPicking = true;
      selection.set({ token: position + 1 }, how);
      isPicking = false;
    },
  });
  grid.element.classList.add("is-tall");
  /** @type {number[][]} */
  let rows = [];
  let start = 0;

  const isOverview = () => count > FITS_UP_TO && selection.flag("overview");
  // The last row sees the most keys.
  const keys = () => start + rows.length;
  const rowBlock = () => (isOverview() ? Math.ceil(rows.length / OVERVIEW_CELLS) : 1);
  const keyBlock = () => (isOverview() ? Math.ceil(keys() / OVERVIEW_CELLS) : 1);
  const selectedRow = () => Math.floor((token() - 1 - start) / rowBlock());
  /** @param {number} position */
  const nameOf = (position) => `${quoted(tokenAt(position))} (position ${position})`;

  /**
   * The largest weight among the positions that a cell stands for. Null if all of its keys come later.
   * @param {number} row
   * @param {number} column
   * @param {{ height: number, width: number, skipsFirst: boolean }} cell How many positions it pools.
   */
  function strongestIn(row, column, { height, width, skipsFirst }) {
    const [first, end] = [start + row * height, Math.min(keys(), start + (row + 1) * height)];
    if (column * width >= end) return null;
    let [query, key, largest] = [first, column * width, -1];
    for (let i = first; i < end; i++) {
      const [weights, lastKey] = [rows[i - start], Math.min(i, (column + 1) * width - 1)];
      for (let j = Math.max(column * width, skipsFirst ? 1 : 0); j <= lastKey; j++) {
        if (weights[j] > largest) [largest, query, key] = [weights[j], i, j];
      }
    }
    return { query, key, weight: rows[query - start][key], onFirst: rows[query - start][0] };
  }

  function redraw() {
    const pooling = { height: rowBlock(), width: keyBlock(), skipsFirst: selection.flag("skip_first") };
    const { height, width, skipsFirst } = pooling;
    const [down, across] = [Math.ceil(rows.length / height), Math.ceil(keys() / width)];
    /** @param {number} row @param {number} column */
    function cellAt(row, column) {
      const found = strongestIn(row, column, pooling);
      return found && { swatch: weightSwatch(found.weight, found.key, found.onFirst, skipsFirst) };
    }
    const pooled =
      width > 1 && range(0, down).map((row) => range(0, across).map((column) => cellAt(row, column)));
    /** @type {(position: number) => string} */
    const labelOf = isOverview() ? String : (position) => label(tokenAt(position));
    zoom.set(isOverview());
    grid.draw({
      rows: down,
      columns: across,
      cellHeight: "square",
      followsRows: true,
      ...(isOverview()
        ? { cellWidth: 4, maxCellWidth: Math.floor(HEIGHT / down) }
        : {
            cellWidth: 18,
            maxCellWidth: clamp(Math.floor(HEIGHT / down), 18, 32),
            rowLabelWidth: 76,
            turnsLabels: true,
          }),
      rowLabel: (row) => labelOf(start + row * height),
      columnLabel: (column) => labelOf(column * width),
      cell: (row, column) => (pooled ? pooled[row][column] : cellAt(row, column)),
      describe(row, column) {
        const found = strongestIn(row, column, pooling);
        if (!found) return "A position cannot look at later ones.";
        const block = width > 1 ? `, the most in this ${height} × ${width} block` : "";
        return `${nameOf(found.query)} looks at ${nameOf(found.key)} with ${percent(found.weight)}${block}.`;
      },
    });
  }

  /** Put the cursor on the selected token's row, at the key that it looks at most. */
  function follow() {
    const weights = rows[token() - 1 - start]?.slice(0, token());
    if (!weights) return grid.select({});
    const from = selection.flag("skip_first") && weights.length > 1 ? 1 : 0;
    const key = weights.indexOf(Math.max(...weights.slice(from)), from);
    grid.select({ row: selectedRow(), column: Math.floor(key / keyBlock()) });
  }

  const guide = html("span", { class: "control" }, html("span", {}, "Each row looks at the columns."));
  return {
    element: html(
      "div",
      { class: "stack is-tight" },
      heading,
      html("div", { class: "row" }, guide, count > FITS_UP_TO && zoom.element),
      grid.element,
    ),
    /** @param {HeadRows} head */
    draw(head) {
      ({ rows, start } = head);
      const some = rows.length < count ? `, rows ${whole(start)} to ${whole(keys() - 1)}` : "";
      heading.textContent = `Matrix of head ${head.name}${some}`;
      redraw();
      follow();
    },
    /** @param {Set<string> | null} changed */
    update(changed) {
      if (changed?.has("skip_first") || changed?.has("overview")) redraw();
      if (!isPicking) follow();
    },
    snapshot: () => titled(`${heading.textContent}: each row looks at the columns`, grid.snapshot()),
  };
}
