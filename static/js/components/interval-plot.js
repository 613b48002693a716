/**
 * Estimates with their intervals, one below another on one axis.
 *
 * @typedef {object} Estimate
 * @property {string} name
 * @property {string} text Its value in words, at the other end of its line.
 * @property {string} note A quieter remark before that.
 * @property {number | null} value
 * @property {[number, number] | null} interval
 * @property {boolean} [isMuted]
 */
import { svg } from "heatmap/lib/dom.js";
import { fit, printable } from "heatmap/lib/tokens.js";

const ROW_HEIGHT = 42;
const AXIS_HEIGHT = 16;
const CHARACTER_WIDTH = 6.8;
const VALUE_CHARACTER_WIDTH = 9.6;
const INSET = 6;

/**
 * @param {Estimate[]} estimates
 * @param {{ marks: number[], format: (mark: number) => string, reference?: number }} axis
 *   The marks span it, and `reference` gets a line of its own.
 * @param {number} width
 */
export function intervalPlot(estimates, { marks, format, reference }, width) {
  const [low, high] = [marks[0], marks[marks.length - 1]];
  /** @param {number} value */
  const x = (value) => INSET + ((value - low) / (high - low)) * (width - 2 * INSET);
  const textStart =
    width - Math.max(...estimates.map(({ text }) => text.length)) * VALUE_CHARACTER_WIDTH - 10;
  const floor = estimates.length * ROW_HEIGHT;
  const shapes = estimates.flatMap(({ name, text, note, value, interval, isMuted }, place) => {
    const [top, middle] = [place * ROW_HEIGHT + 9, place * ROW_HEIGHT + 28];
    const tone = isMuted ? " is-muted" : "";
    const room = Math.floor((textStart - note.length * 5.6 - 8) / CHARACTER_WIDTH);
    return [
      svg("text", { class: "estimate-name", x: 0, y: top }, fit(printable(name), Math.max(room, 6))),
      svg("text", { class: "estimate-note to-end", x: textStart, y: top }, note),
      svg("text", { class: "estimate-value to-end", x: width, y: top }, text),
      svg("path", {
        class: "chart-rule",
        d: `M${x(low)} ${middle}H${x(high)}${marks.map((mark) => `M${x(mark)} ${middle - 4}v8`).join("")}`,
      }),
      interval &&
        svg("path", {
          class: `estimate-interval${tone}`,
          d: `M${x(interval[0])} ${middle}H${x(interval[1])}`,
        }),
      reference !== undefined &&
        svg("path", { class: "estimate-reference", d: `M${x(reference)} ${middle - 9}v18` }),
      value !== null && svg("circle", { class: `estimate-dot${tone}`, cx: x(value), cy: middle, r: 5.5 }),
    ];
  });
  const labels = marks.map((mark) => {
    const [anchor, at] =
      mark === low ? ["from-start", 0] : mark === high ? ["to-end", width] : ["chart-tick", x(mark)];
    return svg("text", { class: anchor, x: at, y: floor + 5 }, format(mark));
  });
  const spoken = estimates.map(({ name, text, note }) => `${name}: ${text}, ${note}.`).join(" ");
  const frame = {
    class: "chart-picture",
    width,
    height: floor + AXIS_HEIGHT,
    role: "img",
    "aria-label": spoken,
  };
  return svg("svg", frame, shapes, labels);
}
