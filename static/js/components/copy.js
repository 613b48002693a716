import { find } from "heatmap/lib/dom.js";
import { pause } from "heatmap/lib/http.js";

/** Work the Copy buttons of `templates/traces/parts/copy.html`. */
export function startCopyButtons() {
  document.addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    if (button?.dataset.copies) copy(find(`#${button.dataset.copies}`), button);
  });
}

/**
 * @param {HTMLElement} source
 * @param {HTMLButtonElement} button
 */
async function copy(source, button) {
  try {
    await navigator.clipboard.writeText(source.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    // A site on plain HTTP, as in a classroom, has no clipboard to write to.
    getSelection()?.selectAllChildren(source);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  await pause(1500);
  button.textContent = "Copy";
}
