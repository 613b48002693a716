/**
 * The form survives Reload, Back and signing in, for as long as the tab lasts and nobody signs out.
 *
 * @import { Draft } from "heatmap/pages/study-form/draft.js"
 */

const KEY = `heatmap-study${location.search}`;
// There is room for one file, which the draft that it belongs to names.
const FILE_KEY = "heatmap-study-file";
const MOST_KEPT_BYTES = 2 ** 21;

const historyMark = () => document.cookie.match(/heatmap_history=(\w+)/)?.[1] ?? "none";

/**
 * @param {Draft} draft
 * @param {{ fileName?: string, isSent?: boolean }} state A draft that was sent comes back only with Back.
 */
export function keepDraft(draft, { fileName, isSent = false }) {
  store(KEY, { draft, fileName, isSent, mark: historyMark() });
}

/** @param {File} file */
export function keepFile(file) {
  sessionStorage.removeItem(FILE_KEY);
  if (file.size > MOST_KEPT_BYTES) return;
  const reader = new FileReader();
  reader.onload = () => store(FILE_KEY, { key: KEY, content: String(reader.result).split(",").at(-1) });
  reader.readAsDataURL(file);
}

export function forgetDraft() {
  sessionStorage.removeItem(KEY);
}

/** @returns {{ draft: Draft, fileName?: string, file: File | null } | null} No file, if it was too large. */
export function keptDraft() {
  const [kept, stored] = [KEY, FILE_KEY].map((key) => JSON.parse(sessionStorage.getItem(key) ?? "null"));
  const [visit] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (kept?.mark !== historyMark() || (kept.isSent && visit?.type === "navigate")) return null;
  if (!kept.fileName || stored?.key !== KEY) return { ...kept, file: null };
  const bytes = Uint8Array.from(atob(stored.content), (character) => character.charCodeAt(0));
  return { ...kept, file: new File([bytes], kept.fileName) };
}

/**
 * @param {string} key
 * @param {object} value
 */
function store(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    // It does not fit, and an older one must not come back in its place.
    sessionStorage.removeItem(key);
  }
}
