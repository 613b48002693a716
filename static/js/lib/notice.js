/** A confirmation that is shown on the next page, after an action that leaves this one. */
import { html } from "heatmap/lib/dom.js";

const KEY = "heatmap-notice";

/** @param {string} message */
export function leaveNotice(message) {
  sessionStorage.setItem(KEY, message);
}

/** @param {HTMLElement} holder */
export function showLeftNotice(holder) {
  const message = sessionStorage.getItem(KEY);
  sessionStorage.removeItem(KEY);
  if (message) holder.prepend(html("p", { class: "notice", role: "status" }, message));
}
