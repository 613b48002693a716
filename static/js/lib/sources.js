/**
 * Where a trace's bulky data comes from: the API, or the page itself in an offline file.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { PartName, Parts, Token, Trace } from "heatmap/lib/types.js"
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query Empty values are left out.
 * @typedef {{ id: string, url: string, compare_url?: string }} Made
 * @typedef {"branch" | "rerun" | "score" | "without" | { of: string, route: "patch" }} Derivation
 * @typedef {(corrupted: string, query: Query, waiting: Waiting) => Promise<any>} PairSweep
 *   A sweep from this trace into another, with that one's prompt.
 *
 * @typedef {object} Source
 * @property {<Name extends PartName>(name: Name) => Promise<Parts[Name]>} part
 * @property {(route: string, query: Query, waiting?: Waiting) => Promise<any>} ask Detail worked out on demand.
 * @property {(route: string, query: Query, index: number) => Query | null} heldQuery In an offline file,
 *   `query` with the `start` and `end` of an answer that the file holds, and that takes in `index`.
 * @property {(route: string) => URLSearchParams[]} heldQueries Those whose answers an offline file holds.
 * @property {((method: "POST" | "DELETE", route: string, query: Query) => Promise<unknown>) | null} send
 *   Starts or stops a sweep on a server, which `ask` only reads. Null where the page is read-only.
 * @property {() => Promise<Token[]>} allTokens Those outside the page's window too. Empty if they add nothing.
 * @property {(route: string) => boolean} canAnswer False for an offline file that holds no answer of this kind.
 * @property {((route: Derivation, body: object) => Promise<Made>) | null} derive
 *   Makes a new trace from this one. Null where the page is read-only.
 * @property {() => Promise<any>} request The trace's `params` and `prompt` in full: the page holds only their starts.
 * @property {PairSweep | null} patching Null in an offline file.
 * @property {PairSweep | null} circuit Likewise.
 */
import { get, getSweep, pause, Refusal, send, sendOnce } from "heatmap/lib/http.js";
import { hasEnded } from "heatmap/lib/progress.js";
import { padded } from "heatmap/lib/window.js";

// A head's matrix can take 10 MB, so only the latest few answers stay in memory.
const ANSWERS_KEPT = 8;
const SWEEPS = new Set(["influence", "options", "outcomes", "sources"]);
const POLL_MS = 150;

/** @param {string} id */
const apiOf = (id) => `/api/traces/${encodeURIComponent(id)}/`;

/**
 * @param {Trace} trace Its parts are fetched for the window that it has at the time.
 * @param {{ isReadOnly: boolean }} options
 * @returns {Source}
 */
export function apiSource(trace, { isReadOnly }) {
  const api = apiOf(trace.id ?? "");
  let range = "";
  /** @type {Map<string, Promise<any>>} */
  const parts = new Map();
  /** @type {Map<string, unknown>} */
  const answers = new Map();
  /** @type {Promise<Token[]> | undefined} */
  let tokens;
  return {
    part(name) {
      const { window } = trace;
      const wanted = window ? `?start=${window.start}&end=${window.end}` : "";
      if (wanted !== range) parts.clear();
      range = wanted;
      const loading =
        parts.get(name) ??
        get(`${api}parts/${name}/${range}`).then((part) =>
          window && Array.isArray(part) ? padded(part, window, {}) : part,
        );
      parts.set(name, loading);
      loading.catch(() => parts.delete(name));
      return loading;
    },
    async ask(route, query, waiting) {
      const key = answerKey(route, query);
      // What a server is paid for is not dropped when the page stops waiting.
      const read = SWEEPS.has(route) && !trace.info?.server ? getSweep : get;
      const answer = answers.get(key) ?? (await read(api + key, waiting));
      answers.delete(key);
      answers.set(key, answer);
      for (const old of [...answers.keys()].slice(0, -ANSWERS_KEPT)) answers.delete(old);
      return answer;
    },
    heldQuery: () => null,
    heldQueries: () => [],
    send: isReadOnly ? null : (method, route, query) => send(method, api + answerKey(route, query)),
    allTokens() {
      // Another tool's file can be far longer than any trace that a model here reads.
      if (!trace.window || !trace.info?.model.alias) return Promise.resolve([]);
      const read = (/** @type {string} */ name) => get(`${api}parts/${name}/`);
      tokens ??= Promise.all(["prompt_tokens", "steps"].map(read)).then((lists) => lists.flat());
      tokens.catch(() => {
        tokens = undefined;
      });
      return tokens;
    },
    canAnswer: () => true,
    derive: isReadOnly
      ? null
      : (route, body) =>
          sendOnce(typeof route === "string" ? `${api}${route}/` : `${apiOf(route.of)}${route.route}/`, body),
    request: () => get(api),
    patching: pairSweep(trace, "patching"),
    circuit: pairSweep(trace, "circuit"),
  };
}

/** @type {(trace: Trace, route: string) => PairSweep} */
function pairSweep(trace, route) {
  return async (corrupted, query, waiting) => {
    let other = await get(apiOf(corrupted), waiting);
    while (!hasEnded(other)) {
      waiting.onWait?.("Running the changed prompt…");
      await pause(POLL_MS);
      other = await get(apiOf(corrupted), waiting);
    }
    if (other.error) throw new Refusal(other.error.message, 409);
    const key = answerKey(route, { ...query, a: trace.id, b: corrupted });
    return {
      ...(await getSweep(`/api/${key}`, waiting)),
      prompt: other.prompt ?? "",
      prompt_tokens: other.prompt_tokens,
    };
  };
}

/**
 * @param {Parts} parts
 * @param {Record<string, unknown>} inlined By `answerKey`, but for the characters that Python escapes otherwise.
 * @returns {Source}
 */
export function inlineSource(parts, inlined) {
  const answers = Object.fromEntries(
    Object.entries(inlined).map(([key, answer]) => {
      const [route, search] = key.split("?");
      return [`${route}?${new URLSearchParams(search)}`, answer];
    }),
  );
  return {
    part: async (name) => parts[name],
    async ask(route, query) {
      const answer = answers[answerKey(route, query)];
      if (answer) return answer;
      throw new Refusal(
        "This needs the model. The file holds only what was worked out before it was saved.",
        404,
      );
    },
    heldQuery(route, query, index) {
      const held = Object.keys(answers).map((key) => {
        const search = new URLSearchParams(key.split("?")[1]);
        /** @param {string} name */
        const bound = (name) => (search.has(name) ? Number(search.get(name)) : null);
        return { key, ranged: { ...query, start: bound("start"), end: bound("end") } };
      });
      const found = held.find(
        ({ key, ranged }) =>
          key === answerKey(route, ranged) &&
          (ranged.start ?? 0) <= index &&
          index < (ranged.end ?? Infinity),
      );
      return found?.ranged ?? null;
    },
    heldQueries: (route) =>
      Object.keys(answers)
        .filter((key) => key.startsWith(`${route}/`))
        .map((key) => new URLSearchParams(key.split("?")[1])),
    send: null,
    allTokens: async () => [],
    canAnswer: (route) => Object.keys(answers).some((key) => key.startsWith(`${route}/`)),
    derive: null,
    request: async () => ({}),
    patching: null,
    circuit: null,
  };
}

/**
 * Such as "attention/?head=3&layer=5".
 * @param {string} route
 * @param {Query} query
 */
function answerKey(route, query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== false);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  search.sort();
  return `${route}/?${search}`;
}
