/**
 * Follow a study while it runs. The server words the finding, so the page itself is fetched again.
 *
 * @import { Viewer } from "heatmap/pages/study/viewer.js"
 */
import { find, pageData } from "heatmap/lib/dom.js";
import { messageOf, pause, Refusal, send } from "heatmap/lib/http.js";
import { clamp } from "heatmap/lib/numbers.js";
import { refreshRegions } from "heatmap/lib/refresh.js";

/** These dialogs leave the page by themselves, and a reload after Delete would land on "not found". */
const isEditing = () => Boolean(document.querySelector("#edit[open], #delete[open]"));

/**
 * The button appears when a study fails or is cancelled, which may be while its page is open.
 * @param {string} api
 */
export function offerToResume(api) {
  find("#outcome").addEventListener("click", async ({ target }) => {
    if (!(target instanceof HTMLButtonElement) || target.id !== "resume") return;
    target.disabled = true;
    try {
      await send("POST", `${api}resume/`);
      location.reload();
    } catch (error) {
      find("#resume-error").textContent = messageOf(error);
      target.disabled = false;
    }
  });
}

/**
 * @param {Viewer} viewer
 * @param {string} api
 */
export async function watch({ study, refresh }, api) {
  const notice = document.getElementById("progress");
  if (!notice) return;
  const [status, cancel] = [find("[role=status]", notice), notice.querySelector("button")];

  async function poll() {
    Object.assign(study, pageData("study", await refreshRegions()));
    status.textContent = "";
    if (!study.is_running) notice?.remove();
    refresh();
  }

  cancel?.addEventListener("click", async () => {
    cancel.disabled = true;
    await send("POST", `${api}cancel/`).catch((error) => {
      status.textContent = messageOf(error);
      cancel.disabled = false;
    });
  });

  for (let took = 0; study.is_running; ) {
    // A large study's summary takes a while, and watching it must not hold up the site.
    await pause(clamp(10 * took, 700, 5000));
    if (document.hidden || isEditing()) continue;
    const asked = performance.now();
    try {
      await poll();
    } catch (error) {
      if (error instanceof Refusal && error.status === 404 && !isEditing()) return location.reload();
      status.textContent = `${messageOf(error)} Trying again…`;
    }
    took = performance.now() - asked;
  }
}
