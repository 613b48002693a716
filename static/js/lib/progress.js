/**
 * How far a trace has come, as `steps/` reports it.
 *
 * @import { Status, Token } from "heatmap/lib/types.js"
 *
 * @typedef {object} Progress
 * @property {Status} status
 * @property {"queued" | "downloading" | "loading" | "generating" | "probing" | null} stage
 * @property {number | null} progress The share of the prompt that is read, or of the probes that are done.
 * @property {number | null} queue_position
 * @property {number | null} poll_seconds
 * @property {boolean} worker_available
 * @property {string[]} parts
 * @property {(Token & { step: number })[]} steps
 */
import { ordinal } from "heatmap/lib/numbers.js";

const STAGES = {
  downloading: "Downloading the model. This happens once, and can take a few minutes.",
  loading: "Loading the model…",
  probing: "The text is complete. Reading the model’s internals…",
};

/** @param {{ status: Status }} state */
export function hasEnded({ status }) {
  return status !== "queued" && status !== "running";
}

/** @param {Progress} progress */
export function describe({ stage, progress, queue_position, worker_available }) {
  // A job waits in the queue while its model downloads, and the worker may go meanwhile.
  if (stage === "queued" || (stage === "downloading" && !worker_available)) {
    const place =
      queue_position && queue_position > 1
        ? `${ordinal(queue_position)} in the queue.`
        : "Next in the queue.";
    return worker_available ? place : `${place} No worker serves this model now; it starts when one does.`;
  }
  const share = progress ? ` ${Math.floor(100 * progress)}%` : "";
  if (stage && stage !== "generating") return STAGES[stage] + share;
  return share ? `Reading the prompt…${share}` : "Generating…";
}
