/**
 * Follow a trace while it is made.
 *
 * @import { Progress } from "heatmap/lib/progress.js"
 * @import { Viewer } from "heatmap/pages/trace/viewer.js"
 */
import { find, pageData } from "heatmap/lib/dom.js";
import { get, messageOf, pause, Refusal, send } from "heatmap/lib/http.js";
import { describe, hasEnded } from "heatmap/lib/progress.js";
import { refreshRegions } from "heatmap/lib/refresh.js";

const LONGEST_PAUSE = 3000;

/**
 * @param {Viewer} viewer
 * @param {string} api
 */
export async function watch({ trace, refresh }, api) {
  const notice = document.getElementById("progress");
  if (!notice) return;
  const status = find("[role=status]", notice);
  /** @param {string} message */
  const say = (message) => {
    if (status.textContent !== message) status.textContent = message;
  };
  const cancel = notice.querySelector("button");
  cancel?.addEventListener("click", async () => {
    cancel.disabled = true;
    await send("POST", `${api}cancel/`).catch((error) => {
      say(messageOf(error));
      cancel.disabled = false;
    });
  });

  /** Of the last two polls. One slow answer is more often a busy browser than a busy site. */
  let answerTimes = [0, 0];
  let pauseAskedFor = 0;
  let msPerToken = 0;
  let lastNews = performance.now();

  /** Short while the first token is due. Longer if tokens or answers are slow. */
  function shortestPause() {
    if (document.hidden) return LONGEST_PAUSE;
    if (trace.tokens.length === trace.prompt_length) return 25;
    return Math.max(150, Math.min(4 * msPerToken, 600), 20 * Math.min(...answerTimes));
  }

  async function poll() {
    const known = trace.tokens.length - trace.prompt_length;
    const asked = performance.now();
    /** @type {Progress} */
    const progress = await get(`${api}steps/${known ? `?after=${known - 1}` : ""}`);
    answerTimes = [answerTimes[1], performance.now() - asked];
    pauseAskedFor = 1000 * (progress.poll_seconds ?? 0);
    if (progress.steps.length > 0) {
      msPerToken = known ? (performance.now() - lastNews) / progress.steps.length : 0;
      lastNews = performance.now();
    }
    const isNew = progress.steps.length > 0 || progress.parts.length !== trace.parts.length;
    if (hasEnded(progress) || (!trace.info && progress.parts.includes("info"))) {
      Object.assign(trace, pageData("trace", await refreshRegions()));
    } else if (trace.info) {
      trace.parts = progress.parts;
      trace.tokens.push(...progress.steps);
    }
    say(describe(progress));
    if (isNew || hasEnded(trace)) refresh();
  }

  while (!hasEnded(trace)) {
    try {
      await poll();
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) return location.reload();
      say(`${messageOf(error)} Trying again…`);
      await pause(1000);
    }
    // The longer no token has come, the longer the pause. benchmarks/watching.py keeps the same pace.
    const wanted = Math.max((performance.now() - lastNews) / 3, shortestPause(), pauseAskedFor);
    if (!hasEnded(trace)) await pause(Math.min(wanted, LONGEST_PAUSE));
  }
  notice.remove();
}
