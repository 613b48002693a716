/**
 * The "Look inside" view. The server draws its form, and `dialogs.js` sends it.
 *
 * @import { View } from "heatmap/pages/trace/views.js"
 */
import { find, html } from "heatmap/lib/dom.js";

/** @returns {View} */
export function mount() {
  const { content } = /** @type {HTMLTemplateElement} */ (find("#look-inside template"));
  return { element: html("div", {}, content.cloneNode(true)), update() {} };
}
