/** Say what each unfinished trace waits for, and open the comparison once all have ended. */
import { find, pageData } from "heatmap/lib/dom.js";
import { get } from "heatmap/lib/http.js";
import { describe, hasEnded } from "heatmap/lib/progress.js";
import { watch } from "heatmap/lib/watch.js";

/** @param {string} id */
function waitFor(id) {
  let [isRunning, query, delay] = [true, "", 80];
  return watch(find(`.progress:has(#status-${id})`), {
    isRunning: () => isRunning,
    async poll(say) {
      const progress = await get(`/api/traces/${id}/steps/${query}`);
      isRunning = !hasEnded(progress);
      if (progress.steps.length) query = `?after=${progress.steps.at(-1).step}`;
      say(isRunning ? describe(progress) : "Finished.");
      delay = Math.min(delay * 1.1, 1500);
    },
    nextPause: () => delay,
  });
}

await Promise.all(pageData("unfinished").map(waitFor));
location.reload();
