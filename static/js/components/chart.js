/**
 * Lines and bars over steps or layers, with a cursor that a click, a tap or the arrow keys move.
 *
 * @typedef {object} Series Up to four in a chart.
 * @property {string} label
 * @property {(number | null)[]} values
 * @property {boolean} [isBars]
 * @property {[number, number][]} [intervals] One for each value, drawn as a whisker.
 *
 * @typedef {object} ChartData
 * @property {Series[]} series
 * @property {(index: number) => string} xLabel
 * @property {string} [xName] What the horizontal axis counts, such as "Layer".
 * @property {(index: number) => string} [describe] One point in words; by default, each series' value.
 * @property {string} [title]
 * @property {(value: number) => string} [format] For the vertical axis.
 * @property {[number, number]} [domain] Values to cover beyond the data; [0, 0] unless given.
 * @property {boolean} [isShare] Values from 0 to 1, shown as percentages.
 * @property {boolean} [isRank] A logarithmic axis with 1 at the top.
 * @property {{ index: number, label: string }} [divider] A labelled line before this index.
 *
 * @typedef {ReturnType<typeof createChart>} Chart
 */
import { html, onWidthChange, setChildren, svg } from "heatmap/lib/dom.js";
import { brief, clamp, decimal, percent, range, ticks } from "heatmap/lib/numbers.js";
import { fit } from "heatmap/lib/tokens.js";

const MARGIN = { left: 44, right: 8, top: 28, bottom: 20 };
const CHARACTER_WIDTH = 6.4;
/** @type {Record<string, number>} */
const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/**
 * @param {object} options
 * @param {string} options.label
 * @param {number} [options.height]
 * @param {(index: number, how: { isStep: boolean }) => void} [options.onPick]
 */
export function createChart({ label, height = 160, onPick }) {
  const cursorMark = svg("rect", { class: "chart-cursor", y: MARGIN.top - 4 });
  const picture = svg("svg", { class: "chart-picture", height, "aria-hidden": "true" });
  const slider = html(
    "div",
    { class: "chart-frame", tabindex: 0, role: "slider", "aria-label": label },
    picture,
  );
  const readout = html("p", { class: "readout" });
  const element = html("div", { class: "chart" }, slider, readout);
  const floor = height - MARGIN.bottom;
  /** @type {ChartData} */
  let data = { series: [], xLabel: String };
  /** @type {number | null} */
  let cursor = null;
  let band = 0;
  let width = 0;

  const count = () => data.series[0]?.values.length ?? 0;
  /** @param {number} index */
  const x = (index) => MARGIN.left + (index + 0.5) * band;

  function paint() {
    // Measuring forces a layout, so it is done once for each size.
    width ||= element.clientWidth;
    band = Math.max(0, width - MARGIN.left - MARGIN.right) / Math.max(1, count());
    const { marks, y } = verticalAxis(data, floor);
    const stride = Math.max(1, ticks(0, count(), Math.max(1, width / 70))[1]);
    picture.setAttribute("width", String(width));
    setChildren(
      picture,
      marks.flatMap((mark) => [
        svg("path", { class: "chart-rule", d: `M${MARGIN.left} ${y(mark)}H${width - MARGIN.right}` }),
        svg("text", { class: "chart-tick to-end", x: MARGIN.left - 8, y: y(mark) }, markLabel(data, mark)),
      ]),
      range(0, count())
        .filter((index) => index % stride === 0)
        .map((index) => svg("text", { class: "chart-tick", x: x(index), y: floor + 12 }, data.xLabel(index))),
      cursorMark,
      data.series.map((series, place) => whiskers(series, place, data.series.length, x, y)),
      data.series.flatMap((series, place) => drawSeries(series, place, x, y, band)),
      divider(),
      key(data, width),
    );
    select(cursor);
  }

  function divider() {
    if (!data.divider) return [];
    const at = x(data.divider.index - 0.5);
    return [
      svg("path", { class: "chart-divider", d: `M${at} ${MARGIN.top - 4}V${floor}` }),
      svg("text", { class: "chart-note", x: at + 5, y: MARGIN.top + 3 }, data.divider.label),
    ];
  }

  /** @param {number | null} index */
  function select(index) {
    cursor = index;
    const shown = index !== null && index >= 0 && index < count() ? index : null;
    const breadth = shown === null ? 0 : clamp(band, 2, 28);
    cursorMark.setAttribute("x", String(x(shown ?? 0) - breadth / 2));
    cursorMark.setAttribute("width", String(breadth));
    cursorMark.setAttribute("height", String(floor - MARGIN.top + 4));
    readout.textContent = shown === null ? "" : describe(data, shown);
    slider.setAttribute("aria-valuemax", String(Math.max(0, count() - 1)));
    slider.setAttribute("aria-valuenow", String(shown ?? 0));
    slider.setAttribute("aria-valuetext", readout.textContent || "nothing selected");
  }

  /** @param {number} index @param {boolean} isStep */
  function pick(index, isStep) {
    if (!count()) return;
    const within = clamp(index, 0, count() - 1);
    select(within);
    onPick?.(within, { isStep });
  }

  slider.addEventListener("click", (event) => {
    pick(Math.floor((event.clientX - picture.getBoundingClientRect().left - MARGIN.left) / band), false);
  });
  slider.addEventListener("keydown", (event) => {
    if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
    event.preventDefault();
    pick((cursor ?? 0) + MOVES[event.key], true);
  });
  onWidthChange(element, () => {
    width = 0;
    paint();
  });

  return {
    element,
    picture,
    select,
    /** @param {ChartData} next */
    draw(next) {
      data = next;
      paint();
    },
  };
}

/**
 * @param {ChartData} data
 * @param {number} floor
 */
function verticalAxis({ series, domain = [0, 0], isRank }, floor) {
  const values = series.flatMap((one) => one.values).filter((value) => value !== null);
  const low = values.reduce((a, b) => Math.min(a, b), domain[0]);
  const high = values.reduce((a, b) => Math.max(a, b), domain[1]);
  const span = floor - MARGIN.top;
  if (isRank) {
    const decades = Math.max(1, Math.ceil(Math.log10(Math.max(high, 1))));
    /** @param {number} rank */
    const y = (rank) => MARGIN.top + (Math.log10(rank) / decades) * span;
    return { marks: range(0, decades + 1).map((power) => 10 ** power), y };
  }
  const marks = ticks(low, high, Math.max(2, span / 24));
  /** @param {number} value */
  const y = (value) => floor - ((value - marks[0]) / (marks[marks.length - 1] - marks[0])) * span;
  return { marks, y };
}

/**
 * @param {ChartData} data
 * @param {number} mark
 */
function markLabel({ isShare, isRank, format = brief }, mark) {
  if (isRank && mark >= 10_000) return `${mark / 1000}k`;
  return isShare ? `${brief(mark * 100)}%` : format(mark);
}

/**
 * @param {Series} series
 * @param {number} place
 * @param {(index: number) => number} x
 * @param {(value: number) => number} y
 * @param {number} band
 */
function drawSeries({ values, isBars }, place, x, y, band) {
  const points = values.map((value, index) =>
    value === null ? null : `${x(index).toFixed(1)} ${y(value).toFixed(1)}`,
  );
  /** @param {string} style @param {(point: string, index: number) => string} segment */
  const path = (style, segment) => {
    const d = points.map((point, index) => (point ? segment(point, index) : "")).join("");
    return svg("path", { class: `${style} series-${place}`, d });
  };
  if (isBars) {
    const bars = path("chart-bars", (point) => `M${point}V${y(0)}`);
    bars.setAttribute("stroke-width", String(clamp(band * 0.7, 0.75, 24)));
    return [bars];
  }
  const line = path("chart-line", (point, index) => (points[index - 1] ? `L${point}` : `M${point}h0`));
  return band < 16 ? [line] : [line, path("chart-dots", (point) => `M${point}h0`)];
}

/**
 * Those of different series stand side by side, so that none hides another.
 * @param {Series} series
 * @param {number} place
 * @param {number} count
 * @param {(index: number) => number} x
 * @param {(value: number) => number} y
 */
function whiskers({ intervals }, place, count, x, y) {
  const shift = (place - (count - 1) / 2) * 2.5;
  const d = intervals?.map(([low, high], index) => `M${x(index) + shift} ${y(low)}V${y(high)}`).join("");
  return d && svg("path", { class: `chart-whiskers series-${place}`, d });
}

/** Names that would not fit are shortened. @param {ChartData} data @param {number} width */
function key({ title, series }, width) {
  let x = title ? title.length * CHARACTER_WIDTH + 16 : 0;
  const room = (width - x - 30 * series.length) / CHARACTER_WIDTH;
  const isTight = series.reduce((sum, { label }) => sum + label.length, 0) > room;
  const columns = isTight ? Math.max(8, Math.floor(room / series.length)) : Infinity;
  const entries = (title && series.length === 1 ? [] : series).flatMap(({ label: name, isBars }, place) => {
    const [start, label] = [x, title ? name : fit(name, columns)];
    x += 30 + label.length * CHARACTER_WIDTH;
    const style = `${isBars ? "chart-bars" : "chart-line"} series-${place}`;
    return [
      svg("path", { class: style, d: `M${start + 1} 9h12`, "stroke-width": 9 }),
      svg("text", { class: "chart-key", x: start + 19, y: 9 }, label),
    ];
  });
  return [title && svg("text", { class: "chart-title", x: 0, y: 9 }, title), ...entries];
}

/**
 * @param {ChartData} data
 * @param {number} index
 */
function describe(data, index) {
  const format = data.isShare ? percent : (data.format ?? decimal);
  const values = data.series.map(({ label, values }) => {
    const value = values[index];
    return `${label} ${value === null ? decimal(null) : format(value)}`;
  });
  return data.describe?.(index) ?? `${data.xName ?? ""} ${data.xLabel(index)}: ${values.join(", ")}`.trim();
}
