/** A refusal, shown above the Run button and again beside each part of the form that it names. */
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { messageOf, Refusal } from "heatmap/lib/http.js";

const places = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-errors]")]);

/** @type {Map<HTMLElement, HTMLElement>} The place that each line of the refusal points to. */
const shown = new Map();

/** @param {Node} edited The errors of the part that holds it are out of date. */
export function clearErrorsAt(edited) {
  for (const [line, place] of shown) {
    if (!place.parentElement?.contains(edited)) continue;
    place.textContent = "";
    line.remove();
    shown.delete(line);
  }
}

export function clearErrors() {
  shown.clear();
  for (const place of [...places(), find("#refusal")]) place.textContent = "";
}

/** @param {unknown} error */
export function showErrors(error) {
  const errors = Object.entries(error instanceof Refusal ? error.fields : {});
  const lines = errors.map(([field, messages]) => {
    const [text, place] = [messages.join(" "), placeOf(field)];
    if (!place) return html("p", {}, text);
    place.append(`${text} `);
    /** @param {MouseEvent} event */
    function onclick(event) {
      event.preventDefault();
      place?.parentElement?.scrollIntoView({ block: "center" });
      const boxes = place?.parentElement?.querySelectorAll("textarea, input, select") ?? [];
      /** @type {HTMLElement | undefined} */ ([...boxes].find((box) => box.checkVisibility()))?.focus({
        preventScroll: true,
      });
    }
    const line = html("p", {}, html("a", { href: "#study-form", onclick }, located(field, text)));
    shown.set(line, place);
    return line;
  });
  setChildren(find("#refusal"), lines.length ? lines : html("p", {}, messageOf(error)));
  find("#refusal").focus();
}

/**
 * A message that says which variant it is about, if it is about one.
 * @param {string} field
 * @param {string} text
 */
export function located(field, text) {
  const index = field.match(/^variants\[(\d+)\]/)?.[1];
  return index === undefined || text.startsWith("Variant") ? text : `Variant ${Number(index) + 1}: ${text}`;
}

/** @param {string} field Such as "labels" or "variants[1].prompt". */
function placeOf(field) {
  const names = [field.split(".")[0], field.split(/[.[]/)[0]];
  return names
    .map((name) =>
      places().find(
        (place) => place.dataset.errors?.split(" ").includes(name) && !place.closest("[id^=task-][hidden]"),
      ),
    )
    .find(Boolean);
}
