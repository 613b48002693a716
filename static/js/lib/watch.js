/** Keeping a page up to date while something on it is under way. */
import { find } from "heatmap/lib/dom.js";
import { messageOf, pause, Refusal, send } from "heatmap/lib/http.js";

const PAUSE_AFTER_FAILURE_MS = 1000;

/** These dialogs leave the page by themselves, and a reload after Delete would land on "not found". */
export const isEditing = () => Boolean(document.querySelector("#edit[open], #delete[open]"));

/**
 * Poll a job until it ends. A failed poll is shown and tried again, and a job that is gone reloads the page.
 * @param {HTMLElement} notice Holds a status line and, for the job's owner, a Cancel button.
 * @param {object} job
 * @param {() => boolean} job.isRunning
 * @param {(say: (message: string) => void) => Promise<void>} job.poll `say` sets the status line.
 * @param {number} [job.firstPause] In milliseconds, as are the other times.
 * @param {(took: number) => number} job.nextPause It is given how long the last poll took.
 * @param {string} [job.cancelUrl]
 */
export async function watch(notice, { isRunning, poll, firstPause = 0, nextPause, cancelUrl = "" }) {
  const [status, cancel] = [find("[role=status]", notice), notice.querySelector("button")];
  /** @param {string} message A screen reader would repeat one that was set again. */
  const say = (message) => {
    if (status.textContent !== message) status.textContent = message;
  };
  cancel?.addEventListener("click", async () => {
    cancel.disabled = true;
    await send("POST", cancelUrl).catch((error) => {
      say(messageOf(error));
      cancel.disabled = false;
    });
  });

  for (let delay = firstPause; isRunning(); ) {
    if (delay) await pause(delay);
    const asked = performance.now();
    delay = 0;
    try {
      await poll(say);
    } catch (error) {
      if (error instanceof Refusal && error.status === 404 && !isEditing()) return location.reload();
      say(`${messageOf(error)} Trying again…`);
      delay = PAUSE_AFTER_FAILURE_MS;
    }
    delay += nextPause(performance.now() - asked);
  }
}

/**
 * Fetch this page again, and swap in its `data-refresh` regions. What the server words, such as a
 * failure or a total, is then worded in one place only, and the rest of the page keeps its state.
 * @param {() => boolean} [isStillWanted] Asked once the page has come.
 * @returns {Promise<Document>} The page as it is now.
 */
export async function refreshRegions(isStillWanted = () => true) {
  const response = await fetch(location.href, { cache: "no-store" }).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  if (text === null) throw new Refusal("The page could not be brought up to date.", response?.status);
  const fresh = new DOMParser().parseFromString(text, "text/html");
  for (const region of isStillWanted() ? document.querySelectorAll("[data-refresh]") : []) {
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
