/**
 * Calls to this site's API.
 *
 * @typedef {object} Waiting
 * @property {AbortSignal} [signal]
 * @property {(message: string, progress?: number) => void} [onWait]
 *   Told why the answer is not there yet, and how much of a sweep is done.
 */

const SWEEP_POLL_MS = 400;

/** A failure with a message that is meant for the user. Status 0 means that no answer came. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} [status]
   * @param {Record<string, string[]>} [fields] The messages for each field that is at fault.
   * @param {string} [code] The API's name for the error.
   */
  constructor(message, status = 0, fields = {}, code = "") {
    super(message);
    this.status = status;
    this.fields = fields;
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @returns {string} The message of a refusal. Anything else is a bug, and is thrown again.
 */
export function messageOf(error) {
  if (error instanceof Refusal) return error.message;
  throw error;
}

/**
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * For a request that follows typing. Each call waits, and aborts the signal that the call before it gives.
 * @returns {(milliseconds: number) => Promise<AbortSignal>}
 */
export function createDebounce() {
  let latest = new AbortController();
  return async (milliseconds) => {
    latest.abort();
    latest = new AbortController();
    const { signal } = latest;
    await pause(milliseconds);
    return signal;
  };
}

/**
 * Read JSON, asking again for as long as the answer is 202.
 * @param {string} url
 * @param {Waiting} [waiting]
 * @returns {Promise<any>}
 */
export async function get(url, { signal, onWait } = {}) {
  for (let delay = 40; ; delay = Math.min(delay * 1.3, 1500)) {
    const { status, body } = await request(url, { signal });
    if (status !== 202) return body;
    onWait?.(body.message, body.progress);
    await pause(body.progress ? Math.min(delay, SWEEP_POLL_MS) : delay);
  }
}

/**
 * `get` for a sweep, which the worker is told to drop if the page stops waiting for it.
 * @param {string} url
 * @param {Waiting} [waiting]
 * @returns {Promise<any>}
 */
export async function getSweep(url, waiting = {}) {
  const options = { method: "DELETE", headers: csrfHeader(), keepalive: true };
  // If this is lost, the sweep lapses by itself.
  const abandon = () => void fetch(url, options).catch(() => null);
  const ended = new AbortController();
  waiting.signal?.addEventListener("abort", abandon, { signal: ended.signal });
  try {
    return await get(url, waiting);
  } finally {
    ended.abort();
  }
}

/**
 * @param {"POST" | "PATCH" | "DELETE"} method
 * @param {string} url
 * @param {object} [data] Sent as JSON, or as multipart if it is a `FormData`.
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function send(method, url, data = {}, signal = undefined) {
  return (await request(url, { method, ...encoded(data), signal })).body;
}

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
let pageViewKey = newKey();
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) pageViewKey = newKey();
});

/**
 * POST something that makes a trace or a study. The same call from the same visit to the page makes no second one.
 * @param {string} url
 * @param {object} data
 * @returns {Promise<any>}
 */
export async function sendOnce(url, data) {
  const { headers, body } = encoded(data);
  return (
    await request(url, { method: "POST", headers: { ...headers, "Idempotency-Key": pageViewKey }, body })
  ).body;
}

/** @param {object} data */
function encoded(data) {
  if (data instanceof FormData) return { headers: csrfHeader(), body: data };
  return { headers: { ...csrfHeader(), "Content-Type": "application/json" }, body: JSON.stringify(data) };
}

function csrfHeader() {
  const token = document.querySelector('meta[name="csrf-token"]')?.getAttribute("content") ?? "";
  return { "X-CSRFToken": token };
}

/**
 * @param {string} url
 * @param {RequestInit} options
 */
async function request(url, options) {
  // With this header, an error names a field by its label on the form.
  const headers = { ...options.headers, "X-Heatmap-Page": "true" };
  const response = await fetch(url, { ...options, headers }).catch(() => null);
  const body = await response?.json().catch(() => undefined);
  options.signal?.throwIfAborted();
  if (response && !response.ok) {
    const { message = `The site answered ${response.status}.`, fields, code } = body?.error ?? {};
    throw new Refusal(message, response.status, fields, code);
  }
  if (!response || (body === undefined && response.status !== 204)) {
    throw new Refusal("The site cannot be reached. Check your connection.");
  }
  return { status: response.status, body };
}
