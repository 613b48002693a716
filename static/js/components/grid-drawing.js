/**
 * The geometry and the SVG of a grid.
 *
 * @typedef {{ row: number, column: number }} Place
 * @typedef {{ swatch: string, text?: string, isMarked?: boolean, isStruck?: boolean }} Cell
 *
 * @typedef {object} GridData
 * @property {number} rows
 * @property {number} columns
 * @property {(row: number, column: number) => Cell | null} cell Null leaves a gap.
 * @property {(row: number, column: number) => string} describe A cell's numbers in words, shown below.
 * @property {(row: number) => string} rowLabel
 * @property {(column: number) => string} columnLabel
 * @property {(column: number) => string} [columnCaption] A small line above the label, such as a step.
 * @property {(column: number) => string} [columnRead] The token read, where the label is the one predicted.
 * @property {number} [opensAt] The column at the left edge at first.
 * @property {Place} [strongest] Scrolled into sight while no cell is selected.
 * @property {string} [corner] What the rows are.
 * @property {number} [cellWidth] The least, 64 unless given.
 * @property {number} [maxCellWidth] Cells widen up to this to fill the space.
 * @property {number | "square"} [cellHeight] 24 unless given.
 * @property {number} [rowLabelWidth]
 * @property {boolean} [followsRows] Outline the cursor's row, and not its column.
 * @property {boolean} [turnsLabels] Turn column labels on end, for tokens over narrow columns.
 *
 * @typedef {{ left: number, top: number, width: number, height: number }} Box
 * @typedef {Box & { cellWidth: number, cellHeight: number }} Layout `left` and `top` hold the labels.
 */
import { setChildren, svg } from "heatmap/lib/dom.js";
import { clamp, range } from "heatmap/lib/numbers.js";
import { fit } from "heatmap/lib/tokens.js";

const CHARACTER_WIDTH = 6.6;
const LINE_HEIGHT = 12;
const SCROLLBAR_WIDTH = 16;
// The room for a token's name above a column: written across, and turned on end.
const NAME_HEIGHT = { across: 15, turned: 62 };

/**
 * Where the value of the largest size is, for `strongest`.
 * @param {(number | null)[][]} rows
 * @returns {Place}
 */
export function strongestPlace(rows) {
  const sizes = rows.map((row) => row.map((value) => Math.abs(value ?? 0)));
  const largest = Math.max(...sizes.map((row) => Math.max(...row)));
  const row = sizes.findIndex((values) => values.includes(largest));
  return { row, column: sizes[row].indexOf(largest) };
}

/**
 * @param {GridData} data
 * @param {number} room
 * @returns {Layout}
 */
export function layOut(data, room) {
  const left = data.rowLabelWidth ?? (data.columnRead ? 56 : 44);
  const name = data.turnsLabels ? NAME_HEIGHT.turned : NAME_HEIGHT.across;
  const top = 9 + (data.columnCaption ? 14 : 0) + (data.columnRead ? 2 : 1) * name;
  const least = data.cellWidth ?? 64;
  const share = Math.floor((room - left - SCROLLBAR_WIDTH) / data.columns);
  const cellWidth = clamp(share, least, data.maxCellWidth ?? least);
  const cellHeight = data.cellHeight === "square" ? cellWidth : (data.cellHeight ?? 24);
  const [width, height] = [left + cellWidth * data.columns, top + cellHeight * data.rows];
  return { left, top, cellWidth, cellHeight, width, height };
}

/**
 * @param {SVGSVGElement} picture
 * @param {GridData} data
 * @param {Layout} layout
 * @param {Box} sight The part of the whole that is scrolled into sight.
 * @param {Partial<Place>} cursor
 */
export function drawGrid(picture, data, layout, sight, cursor) {
  const { left, top, cellWidth, cellHeight } = layout;
  const rows = inSight(sight.top, sight.height - top, cellHeight, data.rows);
  const columns = inSight(sight.left, sight.width - left, cellWidth, data.columns);
  /** @param {number} column */
  const x = (column) => left + column * cellWidth - sight.left;
  /** @param {number} row */
  const y = (row) => top + row * cellHeight - sight.top;

  function cells() {
    const gap = Math.min(cellWidth, cellHeight) < 16 ? 0.5 : 2;
    const [width, height] = [cellWidth - gap, cellHeight - gap];
    // One path for each colour costs far less to lay out than one element for each cell.
    /** @type {Record<string, string>} */
    const outlines = {};
    const marks = [];
    for (const row of rows) {
      for (const column of columns) {
        const cell = data.cell(row, column);
        if (!cell) continue;
        const [cellX, cellY] = [x(column) + gap / 2, y(row) + gap / 2];
        outlines[cell.swatch] =
          `${outlines[cell.swatch] ?? ""}M${cellX} ${cellY}h${width}v${height}h${-width}z`;
        if (cell.isMarked) {
          const inset = { x: cellX + 1, y: cellY + 1, width: width - 2, height: height - 2 };
          marks.push(svg("rect", { class: "grid-mark", rx: 2, ...inset }));
        }
        if (cell.text) {
          const style = `grid-text ${cell.swatch}${cell.isStruck ? " is-struck" : ""}`;
          marks.push(text(style, cellX + width / 2, cellY + height / 2, cell.text, width - 2));
        }
      }
    }
    const fills = Object.entries(outlines).map(([swatch, d]) => svg("path", { class: `fill ${swatch}`, d }));
    return [...fills, ...marks];
  }

  function outline() {
    const { row, column } = cursor;
    const across = column === undefined ? null : { x: x(column), width: cellWidth };
    const down = row === undefined ? null : { y: y(row), height: cellHeight };
    const band = {
      x: left,
      y: top,
      width: sight.width - left,
      height: sight.height - top,
      ...(data.followsRows ? down : (across ?? down)),
    };
    return [
      (across || down) && svg("rect", { class: "grid-band", ...band }),
      across && down && svg("rect", { class: "grid-cursor-halo", rx: 2, ...across, ...down }),
      across && down && svg("rect", { class: "grid-cursor", rx: 2, ...across, ...down }),
    ];
  }

  /** @param {number} column */
  function columnHead(column) {
    const style = `grid-label${column === cursor.column ? " is-selected" : ""}`;
    const middle = x(column) + cellWidth / 2;
    const [name, read] = [data.columnLabel(column), data.columnRead?.(column)];
    if (data.turnsLabels) {
      /** @param {string} names @param {string} content @param {number} bottom */
      const turned = (names, content, bottom) => {
        const label = text(`${names} from-start`, 0, 0, content, NAME_HEIGHT.turned - 2);
        label.setAttribute("transform", `translate(${middle} ${bottom}) rotate(-90)`);
        return label;
      };
      return [
        read && turned("grid-label is-read", read, top - 6 - NAME_HEIGHT.turned),
        turned(style, name, top - 6),
      ];
    }
    const room = cellWidth * columnStride - 2;
    return [
      data.columnCaption && text("grid-caption", middle, 9, data.columnCaption(column), room),
      read && text("grid-label is-read", middle, top - 12 - NAME_HEIGHT.across, read, room),
      text(style, middle, top - 12, name, room),
    ];
  }

  /** What the lines above the columns are, and what the rows are. */
  function corner() {
    /** @param {string} content @param {number} above */
    const line = (content, above) => text("grid-caption to-end", left - 8, top - 12 - above, content, left);
    if (!data.columnRead) return [data.corner && line(data.corner, 0)];
    const side = text("grid-caption to-end", 0, 0, data.corner ?? "", sight.height);
    side.setAttribute("transform", `translate(14 ${top + 4}) rotate(-90)`);
    return [line("reads", NAME_HEIGHT[data.turnsLabels ? "turned" : "across"]), line("predicts", 0), side];
  }

  /** @param {number} row */
  function rowHead(row) {
    const style = `grid-label to-end${row === cursor.row ? " is-selected" : ""}`;
    return text(style, left - 8, y(row) + cellHeight / 2, data.rowLabel(row), left - 8);
  }

  const columnStride = Math.ceil((data.turnsLabels ? LINE_HEIGHT : 22) / cellWidth);
  const rowStride = Math.ceil(LINE_HEIGHT / cellHeight);
  picture.setAttribute("width", String(sight.width));
  picture.setAttribute("height", String(sight.height));
  setChildren(
    picture,
    cells(),
    outline(),
    svg("rect", { class: "grid-margin", width: sight.width, height: top - 1 }),
    columns.filter((column) => column % columnStride === 0).flatMap(columnHead),
    svg("rect", { class: "grid-margin", width: left - 1, height: sight.height }),
    rows.filter((row) => row % rowStride === 0).map(rowHead),
    svg("rect", { class: "grid-margin", width: left - 1, height: top - 1 }),
    corner(),
  );
}

/**
 * @param {number} offset
 * @param {number} room
 * @param {number} size
 * @param {number} count
 */
function inSight(offset, room, size, count) {
  return range(Math.max(0, Math.floor(offset / size)), Math.min(count, Math.ceil((offset + room) / size)));
}

/**
 * @param {string} style
 * @param {number} x
 * @param {number} y
 * @param {string} content
 * @param {number} room
 */
function text(style, x, y, content, room) {
  return svg("text", { class: style, x, y }, fit(content, Math.floor(room / CHARACTER_WIDTH)));
}

/**
 * Rows get thinner in a deep model, so that all its layers stay in sight.
 * @param {number} layers
 */
export function layerHeight(layers) {
  return layers > 16 ? 19 : 24;
}
