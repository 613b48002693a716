/** Puts the secret of the operator's link, which is the address's fragment, into the form that spends it. */

import { find } from "heatmap/lib/dom.js";

const form = find("#operator-link");
const field = /** @type {HTMLInputElement} */ (find("#secret"));

function takeSecret() {
  if (!/^#[\w-]{20,}$/.test(location.hash)) return;
  field.value = location.hash.slice(1);
  field.parentElement?.toggleAttribute("hidden", true);
  form.querySelector("button")?.focus();
}

addEventListener("hashchange", takeSecret);
takeSecret();
