/**
 * The sampler's four settings, each a slider with a box for an exact value. The URL holds those that
 * differ from the trace's own.
 *
 * @import { Settings } from "heatmap/lib/sampling.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 *
 * @typedef {object} Slider
 * @property {keyof Settings} field
 * @property {string} key In the URL.
 * @property {string} name
 * @property {string} help
 * @property {{ min: number, max: number, step: number }} track
 * @property {number} most What a request may have, which can lie past the track's end.
 * @property {number} [off] The value that switches it off.
 */
import { html } from "heatmap/lib/dom.js";

/** @type {Slider[]} */
export const SLIDERS = [
  {
    field: "temperature",
    key: "temperature",
    name: "Temperature",
    help: "Low favours the likeliest tokens. High evens them out.",
    track: { min: 0, max: 3, step: 0.05 },
    most: 5,
  },
  {
    field: "sample_top_k",
    key: "top_k",
    name: "Top-k",
    help: "Keep only this many of the likeliest tokens.",
    // Keeping every token is the far end of keeping more, so the last notch stands for off.
    track: { min: 1, max: 101, step: 1 },
    most: 1_000_000,
    off: 0,
  },
  {
    field: "top_p",
    key: "top_p",
    name: "Top-p",
    help: "Keep the likeliest tokens until they add up to this.",
    track: { min: 0.01, max: 1, step: 0.01 },
    most: 1,
    off: 1,
  },
  {
    field: "min_p",
    key: "min_p",
    name: "Min-p",
    help: "Drop tokens less likely than this fraction of the top one.",
    track: { min: 0, max: 1, step: 0.01 },
    most: 1,
    off: 0,
  },
];

/**
 * @param {Selection} selection
 * @param {Settings} own The trace's.
 * @param {(settings: Settings) => void} onDrag The URL changes only at the end: browsers limit how often it may.
 */
export function createSliders(selection, own, onDrag) {
  /** @returns {Settings} */
  function settings() {
    const found = { ...own };
    for (const slider of SLIDERS)
      found[slider.field] = valueIn(selection.text(slider.key), slider) ?? own[slider.field];
    return found;
  }

  const controls = SLIDERS.map((slider) => {
    const { field, key, name, help, track, most, off } = slider;
    const isCount = field === "sample_top_k";
    const id = `sampler-${key}`;
    const range = html("input", { type: "range", id, ...track, "aria-describedby": `${id}-help` });
    const box = html("input", {
      type: "number",
      inputmode: isCount ? "numeric" : "decimal",
      "aria-label": `Exact ${name.toLowerCase()}`,
      placeholder: off !== undefined && "off",
      min: 0,
      max: most,
      step: isCount ? 1 : "any",
    });
    const dragged = () => (isCount && range.valueAsNumber === track.max ? 0 : range.valueAsNumber);
    /** @param {number} value */
    const commit = (value) => selection.set({ [key]: value === own[field] ? null : value }, { isStep: true });

    /** @param {number} value */
    function show(value) {
      range.value = String(isCount ? value || track.max : value);
      box.value = value === off ? "" : String(value);
      box.setCustomValidity("");
      range.ariaValueText = box.value || "off";
    }

    range.addEventListener("input", () => {
      show(dragged());
      onDrag({ ...settings(), [field]: dragged() });
    });
    range.addEventListener("change", () => commit(dragged()));
    box.addEventListener("change", () => {
      const isEmpty = !box.value && !box.validity.badInput;
      const value = isEmpty ? (off ?? own[field]) : valueIn(box.value, slider);
      if (value === null) {
        const least = field === "top_p" ? "above 0 and at most" : "from 0 to";
        box.setCustomValidity(`${name} must be a ${isCount ? "whole " : ""}number ${least} ${most}.`);
        box.reportValidity();
        return;
      }
      show(value);
      commit(value);
    });
    const hint = html("p", { class: "hint", id: `${id}-help` }, help);
    return {
      show,
      element: html("div", { class: "slider" }, html("label", { for: id }, name), box, range, hint),
    };
  });

  return {
    element: html(
      "div",
      { class: "sliders" },
      controls.map(({ element }) => element),
    ),
    settings,
    update() {
      const now = settings();
      for (const [place, { field }] of SLIDERS.entries()) controls[place].show(now[field]);
    },
    isChanged: () => SLIDERS.some(({ field }) => settings()[field] !== own[field]),
    reset: () => selection.set(Object.fromEntries(SLIDERS.map(({ key }) => [key, null]))),
  };
}

/**
 * A value that a request may have, or null.
 * @param {string | null} text
 * @param {Slider} slider
 */
function valueIn(text, { field, most }) {
  const value = text?.trim() ? Number(text) : Number.NaN;
  const isWhole = field !== "sample_top_k" || Number.isInteger(value);
  return (field === "top_p" ? value > 0 : value >= 0) && value <= most && isWhole ? value : null;
}
