/** @import { Child } from "heatmap/lib/dom.js" */
import { html, svg } from "heatmap/lib/dom.js";

const BAR_WIDTH = 56;

/**
 * A table of numbers. The first cell of a row names it.
 * @param {string[]} heads
 * @param {(Child | Child[])[][]} rows
 */
export function table(heads, rows) {
  const top = heads.map((head, place) => html("th", { scope: "col", class: place > 0 && "is-number" }, head));
  const body = rows.map(([name, ...cells]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      cells.map((cell) => html("td", { class: "is-number" }, cell)),
    ),
  );
  return html("table", { class: "table" }, html("thead", {}, html("tr", {}, top)), html("tbody", {}, body));
}

/**
 * A bar to set beside a number. A signed one starts in the middle.
 * @param {number} share Of the longest bar: up to 1, and down to -1 if signed.
 * @param {{ isSigned?: boolean, length?: number }} [options]
 */
export function bar(share, { isSigned = false, length = BAR_WIDTH } = {}) {
  const start = isSigned ? length / 2 : 0;
  const width = share ? Math.max(1, Math.abs(share) * (length - start)) : 0;
  const swatch = isSigned ? (share < 0 ? "diff-1" : "diff-7") : "tone-5";
  return svg(
    "svg",
    { class: "table-bar", width: length, height: 10, "aria-hidden": "true" },
    svg("rect", { class: `fill ${swatch}`, x: share < 0 ? start - width : start, width, height: 10, rx: 1 }),
  );
}

/**
 * Content under a small heading.
 * @param {Child | Child[]} heading
 * @param {...(Child | Child[])} content
 */
export function titled(heading, ...content) {
  return html("div", { class: "stack is-tight" }, html("h3", {}, heading), ...content);
}
