/** The button that makes a study's row into a trace, and goes there. */
import { html } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";

/**
 * @param {string} text
 * @param {string} name What a screen reader says, which tells it from the others in its list.
 * @param {() => Promise<string>} open Makes what is needed, and gives its address.
 */
export function createOpener(text, name, open) {
  const failure = html("p", { class: "field-error", role: "alert", hidden: true });
  const button = html(
    "button",
    { type: "button", class: "button is-small", "aria-label": name, onclick },
    text,
  );
  async function onclick() {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    failure.hidden = true;
    try {
      location.assign(await open());
    } catch (error) {
      [failure.hidden, failure.textContent] = [false, messageOf(error)];
    } finally {
      button.ariaBusy = "false";
    }
  }
  return { button, failure };
}
