/**
 * The tabs of a trace, a comparison or a study, and the one view that is open under them. The URL says which.
 *
 * @import { Group } from "heatmap/components/tabs.js"
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 *
 * @typedef {object} Tab
 * @property {string} id Its value of `view` in the URL.
 * @property {string} label
 * @property {Group} [group] The question that it answers.
 * @property {string} [summary] One line above the view.
 * @property {string} [more] A paragraph, shown on request.
 *
 * @typedef {object} HostedView
 * @property {HTMLElement} element
 * @property {(changed: Set<string> | null) => void} update
 *   Called with null once the element is in the page, then with the URL keys of each change.
 */
import { about } from "heatmap/components/controls.js";
import { createTabs } from "heatmap/components/tabs.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";

/**
 * Fill the page's `#views`.
 * @template {Tab} Entry
 * @template {HostedView} View
 * @param {object} page
 * @param {Entry[]} page.entries The first that is offered opens when the URL names none.
 * @param {Selection} page.selection
 * @param {(entry: Entry, closed: AbortSignal) => View} page.mount `closed` fires when the view is left.
 * @param {(id: string) => void} [page.onPick] Puts a chosen tab in the URL.
 * @param {(entry: Entry) => boolean} [page.isOffered] The other entries have no tab for now.
 * @param {string} [page.standIn] The id of the entry that opens, if it is offered, in place of one that is not.
 * @param {(entry: Entry) => string} [page.versionOf] When this changes, `refresh` mounts the view anew.
 * @param {(entry: Entry) => Child} [page.noteOn] Shown under the summary.
 */
export function startViewHost({
  entries,
  selection,
  mount,
  onPick = (view) => selection.set({ view }),
  isOffered = () => true,
  standIn,
  versionOf,
  noteOn,
}) {
  const panel = html("div", { id: "tab-panel", class: "stack", role: "tabpanel" });
  const tabs = createTabs(entries, panel, onPick);
  let closing = new AbortController();
  let opened = "";
  /** @type {View} */
  let view;

  /** Open the view that the URL names. @returns {boolean} False if it was open already, and is left as it is. */
  function refresh() {
    const offered = entries.filter(isOffered);
    const named = entries.find(({ id }) => id === selection.text("view"));
    const wanted = named && !offered.includes(named) ? standIn : named?.id;
    const entry = offered.find(({ id }) => id === wanted) ?? offered[0];
    tabs.offer(offered);
    const state = `${entry.id} ${versionOf?.(entry)}`;
    if (state === opened) return false;
    opened = state;
    closing.abort();
    closing = new AbortController();
    view = mount(entry, closing.signal);
    tabs.set(entry);
    const { summary, more = "" } = entry;
    setChildren(panel, summary && html("div", {}, about(summary, more), noteOn?.(entry)), view.element);
    view.update(null);
    return true;
  }

  find("#views").append(html("div", { class: "tabbed" }, tabs.element, panel));
  selection.subscribe((changed) => {
    if (!changed.has("view") || !refresh()) view.update(changed);
  });
  refresh();
  return { refresh, view: () => view };
}
