/**
 * Follow a trace while it is made: what each poll brings, and how soon the next one comes.
 *
 * @import { Progress } from "heatmap/lib/progress.js"
 * @import { Viewer } from "heatmap/pages/trace/viewer.js"
 */
import { pageData } from "heatmap/lib/dom.js";
import { get } from "heatmap/lib/http.js";
import { describe, hasEnded } from "heatmap/lib/progress.js";
import { refreshRegions, watch } from "heatmap/lib/watch.js";

const LONGEST_PAUSE = 3000;

/**
 * @param {Viewer} viewer
 * @param {string} api
 */
export async function watchTrace({ trace, refresh }, api) {
  const notice = document.getElementById("progress");
  if (!notice) return;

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

  /** @param {(message: string) => void} say */
  async function poll(say) {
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

  /** The longer no token has come, the longer the pause. benchmarks/watching.py keeps the same pace. */
  function nextPause() {
    const wanted = Math.max((performance.now() - lastNews) / 3, shortestPause(), pauseAskedFor);
    return Math.min(wanted, LONGEST_PAUSE);
  }

  await watch(notice, { isRunning: () => !hasEnded(trace), poll, nextPause, cancelUrl: `${api}cancel/` });
  notice.remove();
}
