import { messageOf, pause, Refusal } from "heatmap/lib/http.js";

/**
 * Fetch this page again, and swap in its `data-refresh` regions. What the server words, such as a
 * failure or a total, is then worded in one place only, and the rest of the page keeps its state.
 * @returns {Promise<Document>} The page as it is now.
 */
export async function refreshRegions() {
  const response = await fetch(location.href, { cache: "no-store" }).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  if (text === null) throw new Refusal("The page could not be brought up to date.", response?.status);
  const fresh = new DOMParser().parseFromString(text, "text/html");
  for (const region of document.querySelectorAll("[data-refresh]")) {
    const update = fresh.getElementById(region.id);
    if (update && update.innerHTML !== region.innerHTML) region.replaceChildren(...update.childNodes);
  }
  return fresh;
}

/**
 * Keep the page up to date, less and less often, for as long as something on it is under way.
 * @param {string} selector
 * @param {number} [slowest] The longest pause, in milliseconds.
 */
export async function refreshWhile(selector, slowest = 10_000) {
  for (let delay = 1000; document.querySelector(selector); delay = Math.min(delay * 1.1, slowest)) {
    await pause(delay);
    if (!document.hidden) await refreshRegions().catch(messageOf);
  }
}
