/** The page of models: each one's state stays current, and the form says that it is working. */

import { find } from "heatmap/lib/dom.js";
import { pause } from "heatmap/lib/http.js";

const CHANGING_POLL_MS = 1000;
const list = find("#model-cards");

/** Only a card's state and facts are replaced, so that the focus and an open question stay. */
async function refresh() {
  const response = await fetch(String(list.dataset.url)).catch(() => null);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const card of list.querySelectorAll("li")) {
    const current = fresh.getElementById(card.id);
    card.toggleAttribute("data-changing", Boolean(current?.hasAttribute("data-changing")));
    card.hidden = !current;
    for (const part of current?.querySelectorAll("[data-part]") ?? []) {
      const shown = find(`[data-part="${part.getAttribute("data-part")}"]`, card);
      if (!shown.isEqualNode(part)) shown.replaceWith(part);
    }
  }
}

async function watch() {
  while (list.querySelector("[data-changing]")) {
    await pause(CHANGING_POLL_MS);
    if (!document.hidden) await refresh();
  }
}

/** @param {HTMLFormElement} form */
function startForm(form) {
  const status = find("[role=status]", form);
  const usual = status.textContent;
  form.addEventListener("submit", () => {
    status.textContent = "Checking… A GGUF file can take half a minute.";
  });
  addEventListener("pageshow", () => {
    status.textContent = usual;
  });
  if (!form.hasAttribute("data-posted")) return;
  // A refusal answers a POST, which Back or a reload would otherwise ask to send again.
  history.replaceState(null, "", form.action);
  /** @type {HTMLElement | null} */ (form.querySelector("[aria-invalid]"))?.focus();
}

const form = document.getElementById("add-model");
if (form instanceof HTMLFormElement) startForm(form);
void watch();
