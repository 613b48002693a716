/**
 * Small labelled controls. Each reports a change and can be `set`, so that the URL stays the truth.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Piece } from "heatmap/lib/types.js"
 * @typedef {[value: string | number, label: string]} Option
 */
import { html } from "heatmap/lib/dom.js";
import { label } from "heatmap/lib/tokens.js";

/**
 * @param {string} name
 * @param {Option[]} options
 * @param {(value: string) => void} onChange
 */
export function dropdown(name, options, onChange) {
  const select = html(
    "select",
    { "aria-label": name, onchange: () => onChange(select.value) },
    options.map(([value, text]) => html("option", { value }, text)),
  );
  return {
    element: html("label", { class: "control" }, html("span", {}, name), select),
    /** @param {string | number} value */
    set(value) {
      select.value = String(value);
    },
  };
}

/**
 * A row of buttons, of which one is pressed.
 * @param {string} name
 * @param {Option[]} options
 * @param {(value: string) => void} onChange
 */
export function segmented(name, options, onChange) {
  const buttons = options.map(([value, text]) =>
    html("button", { type: "button", value, onclick: () => onChange(String(value)) }, text),
  );
  return {
    element: html("div", { class: "segmented", role: "group", "aria-label": name }, buttons),
    /** @param {string | number} value */
    set(value) {
      for (const button of buttons) button.ariaPressed = String(button.value === String(value));
    },
  };
}

/**
 * @param {string} name
 * @param {(isOn: boolean) => void} onChange
 */
export function checkbox(name, onChange) {
  const input = html("input", { type: "checkbox", onchange: () => onChange(input.checked) });
  return {
    element: html("label", { class: "control" }, input, html("span", {}, name)),
    /** @param {boolean} isOn */
    set(isOn) {
      input.checked = isOn;
    },
  };
}

/**
 * The line above a view: its controls or its finding on one side, and its legend on the other.
 * @param {...(Child | Child[])} sides
 */
export function toolbar(...sides) {
  const grouped = sides.map((side) => (Array.isArray(side) ? html("div", { class: "row" }, side) : side));
  return html("div", { class: "row is-spread" }, grouped);
}

/**
 * A token's label, isolated so that right-to-left text cannot reorder what is around it.
 * @param {Piece} piece
 * @param {string} [swatch]
 */
export function chip(piece, swatch = "") {
  return html("bdi", { class: `chip ${swatch}` }, label(piece));
}

/**
 * Named numbers, side by side.
 * @param {[name: Child, value: Child | Child[]][]} entries
 */
export function figures(entries) {
  const pairs = entries.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  return html("dl", { class: "figures" }, pairs);
}

/**
 * A short summary that unfolds into a longer text.
 * @param {string} summary
 * @param {string} more
 */
export function about(summary, more) {
  const line = html("summary", {}, summary, " ", html("span", { class: "about-more" }, "More"));
  return html("details", { class: "about" }, line, html("p", {}, more));
}
