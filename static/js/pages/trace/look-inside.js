/**
 * The "Look inside" view. The server draws its form, and `dialogs.js` sends it.
 *
 * @import { View } from "heatmap/pages/trace/views.js"
 */
import { find, html } from "heatmap/lib/dom.js";

/** @returns {View} */
export function mount() {
  const { content } = /** @type {HTMLTemplateElement} */ (find("#look-inside template"));
  const element = html("div", { class: "stack" }, content.cloneNode(true));
  const slot = element.querySelector("[data-offer]");
  if (slot instanceof HTMLElement) void showOffer(slot);
  return { element, update() {} };
}

/**
 * The operator's offer to use the very file that the server runs, if there is one.
 * Finding the file calls the server, so the trace's page does not wait for it.
 * @param {HTMLElement} slot
 */
async function showOffer(slot) {
  const response = await fetch(String(slot.dataset.offer)).catch(() => null);
  if (response?.status !== 200) return;
  slot.append(...new DOMParser().parseFromString(await response.text(), "text/html").body.children);
  slot.hidden = false;
}
