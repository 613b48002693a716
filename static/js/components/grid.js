/**
 * A heatmap of any size. It scrolls, and draws only the cells in sight.
 *
 * @import { GridData, Layout, Place } from "heatmap/components/grid-drawing.js"
 * @typedef {ReturnType<typeof createGrid>} Grid
 */
import { drawGrid, layOut } from "heatmap/components/grid-drawing.js";
import { html, onWidthChange, svg } from "heatmap/lib/dom.js";
import { clamp } from "heatmap/lib/numbers.js";

// A figure is widened by up to this factor to hold a whole grid, rather than leave out its last columns.
const SNAPSHOT = { mostStretch: 1.4, mostHeight: 800, noteHeight: 22 };
/** @type {Record<string, [number, number]>} */
const MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [0, -10],
  PageDown: [0, 10],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

/**
 * @param {object} options
 * @param {string} options.label
 * @param {(place: Place, how: { isStep: boolean }) => void} [options.onPick]
 *   A click, a tap or Enter on a cell; or, with `isStep`, an arrow key or a click on a label.
 */
export function createGrid({ label, onPick }) {
  const picture = svg("svg", { class: "grid-picture", "aria-hidden": "true" });
  const extent = html("div", {}, picture);
  const scroller = html(
    "div",
    { class: "grid-scroller", tabindex: 0, role: "application", "aria-label": `${label}. Arrow keys move.` },
    extent,
  );
  const readout = html("p", { class: "readout", "aria-live": "polite" });
  const element = html("div", { class: "grid" }, scroller, readout);
  /** @type {GridData | undefined} */
  let data;
  /** @type {Layout | undefined} */
  let layout;
  /** @type {Partial<Place>} */
  let cursor = {};
  let paintedAt = "";
  /** @type {number | undefined} */
  let openedAt;

  const scrollPosition = () => `${scroller.scrollLeft},${scroller.scrollTop}`;

  function paint() {
    if (!data || !layout || !scroller.clientWidth) return;
    const { scrollLeft: left, scrollTop: top, clientWidth, clientHeight } = scroller;
    const [width, height] = [Math.min(clientWidth, layout.width), Math.min(clientHeight, layout.height)];
    paintedAt = scrollPosition();
    drawGrid(picture, data, layout, { left, top, width, height }, cursor);
  }

  function reveal() {
    if (!data || !layout) return;
    const { row, column } = cursor;
    const sought = column === undefined ? (data.strongest ?? cursor) : cursor;
    if (sought.column !== undefined) {
      const room = scroller.clientWidth - layout.left;
      scroller.scrollLeft = scrollTo(sought.column, layout.cellWidth, scroller.scrollLeft, room);
    }
    if (sought.row !== undefined) {
      const room = scroller.clientHeight - layout.top;
      scroller.scrollTop = scrollTo(sought.row, layout.cellHeight, scroller.scrollTop, room);
    }
    readout.textContent = row === undefined || column === undefined ? "" : data.describe(row, column);
    paint();
  }

  function resize() {
    if (!data) return;
    // Until it is scrolled, a grid starts at the same column at any width.
    const furthest = scroller.scrollWidth - scroller.clientWidth;
    const isUnmoved =
      openedAt === undefined || Math.abs(scroller.scrollLeft - Math.min(openedAt, furthest)) < 1;
    layout = layOut(data, element.clientWidth);
    extent.style.width = `${layout.width}px`;
    extent.style.height = `${layout.height}px`;
    if (isUnmoved && scroller.clientWidth) {
      scroller.scrollLeft = (data.opensAt ?? 0) * layout.cellWidth;
      openedAt = scroller.scrollLeft;
    }
    select(cursor);
  }

  /**
   * Outline a cell, a column or a row and scroll it into sight. What is out of range is not outlined.
   * @param {{ row?: number | null, column?: number | null }} place
   */
  function select({ row, column }) {
    /** @param {number | null | undefined} index @param {number} count */
    const within = (index, count) => (index != null && index >= 0 && index < count ? index : undefined);
    cursor = { row: within(row, data?.rows ?? Infinity), column: within(column, data?.columns ?? Infinity) };
    reveal();
  }

  /** @param {number} row @param {number} column @param {boolean} isStep */
  function pick(row, column, isStep) {
    if (!data?.rows || !data.columns) return;
    const place = { row: clamp(row, 0, data.rows - 1), column: clamp(column, 0, data.columns - 1) };
    select(place);
    onPick?.(place, { isStep });
  }

  /** What is in sight, for a figure: whole cells only, and every row where they are few. */
  function snapshot() {
    const copy = svg("svg");
    if (!data || !layout) return copy;
    const whole = layOut(data, element.clientWidth);
    const room =
      whole.width <= element.clientWidth * SNAPSHOT.mostStretch ? whole.width : element.clientWidth;
    const depth = whole.height > SNAPSHOT.mostHeight ? scroller.clientHeight : whole.height;
    const columns = Math.min(data.columns, Math.floor((room - whole.left) / whole.cellWidth));
    const rows = Math.min(data.rows, Math.floor((depth - whole.top) / whole.cellHeight));
    const column = Math.min(Math.ceil(scroller.scrollLeft / layout.cellWidth), data.columns - columns);
    const row = Math.min(Math.ceil(scroller.scrollTop / layout.cellHeight), data.rows - rows);
    const sight = {
      left: column * whole.cellWidth,
      top: row * whole.cellHeight,
      width: whole.left + columns * whole.cellWidth,
      height: whole.top + rows * whole.cellHeight,
    };
    drawGrid(copy, data, whole, sight, cursor);
    const cuts = [
      columns < data.columns && `columns ${column + 1} to ${column + columns} of ${data.columns}`,
      rows < data.rows && `rows ${row + 1} to ${row + rows} of ${data.rows}`,
    ].filter(Boolean);
    if (cuts.length) {
      const y = sight.height + SNAPSHOT.noteHeight / 2;
      copy.append(
        svg("text", { class: "grid-caption to-end", x: sight.width - 1, y }, `Shown: ${cuts.join(", ")}`),
      );
      copy.setAttribute("height", String(sight.height + SNAPSHOT.noteHeight));
    }
    return copy;
  }

  picture.addEventListener("click", (event) => {
    if (!layout) return;
    const box = picture.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left - layout.left, event.clientY - box.top - layout.top];
    const row = y < 0 ? cursor.row : Math.floor((y + scroller.scrollTop) / layout.cellHeight);
    const column = x < 0 ? cursor.column : Math.floor((x + scroller.scrollLeft) / layout.cellWidth);
    pick(row ?? 0, column ?? 0, x < 0 || y < 0);
  });
  scroller.addEventListener("keydown", (event) => {
    const isStep = event.key in MOVES;
    if (event.altKey || event.metaKey || !(isStep || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    const [down, right] = MOVES[event.key] ?? [0, 0];
    pick((cursor.row ?? 0) + down, (cursor.column ?? 0) + right, isStep);
  });
  scroller.addEventListener("scroll", () => paintedAt !== scrollPosition() && paint());
  onWidthChange(element, resize);

  return {
    element,
    select,
    snapshot,
    /** The outlined row and column, where there is one. */
    cursor: () => cursor,
    /** @param {GridData} next */
    draw(next) {
      data = next;
      resize();
    },
  };
}

/**
 * The scroll offset that shows a cell: the present one if it already does, else one that centres it.
 * @param {number} index
 * @param {number} size
 * @param {number} offset
 * @param {number} room
 */
function scrollTo(index, size, offset, room) {
  const start = index * size;
  if (start >= offset && start + size <= offset + room) return offset;
  return (index - Math.max(0, Math.floor((room / size - 1) / 2))) * size;
}
