/**
 * The tabs of a trace, a comparison or a study, and the one view that is open under them. The URL says which.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 *
 * @typedef {object} Tab
 * @property {string} id Its value of `view` in the URL.
 * @property {string} label
 * @property {string} [summary] One line above the view.
 * @property {string} [more] A paragraph, shown on request.
 *
 * @typedef {object} HostedView
 * @property {HTMLElement} element
 * @property {(changed: Set<string> | null) => void} update
 *   Called with null once the element is in the page, then with the URL keys of each change.
 */
import { about } from "heatmap/components/controls.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";

/** @type {Record<string, number>} */
const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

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
 * @param {(entry: Entry) => string} [page.versionOf] When this changes, `refresh` mounts the view anew.
 * @param {(entry: Entry) => Child} [page.noteOn] Shown under the summary.
 */
export function startViewHost({
  entries,
  selection,
  mount,
  onPick = (view) => selection.set({ view }),
  isOffered = () => true,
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
    const entry = offered.find(({ id }) => id === selection.text("view")) ?? offered[0];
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

/**
 * The row of tabs. Nothing else knows how they are laid out.
 * @param {Tab[]} entries
 * @param {HTMLElement} panel
 * @param {(id: string) => void} onPick
 */
function createTabs(entries, panel, onPick) {
  const tabs = entries.map(({ id, label }, place) =>
    html(
      "button",
      {
        type: "button",
        id: `tab-${id}`,
        role: "tab",
        "aria-controls": panel.id,
        onclick: () => onPick(id),
        /** @param {KeyboardEvent} event */
        onkeydown(event) {
          if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
          event.preventDefault();
          let next = place;
          do next = (next + MOVES[event.key] + entries.length) % entries.length;
          while (tabs[next].hidden);
          onPick(entries[next].id);
          tabs[next].focus();
        },
      },
      label,
    ),
  );
  const list = html("div", { class: "tabs", role: "tablist", "aria-label": "Views" }, tabs);
  /** @param {HTMLElement} tab */
  function centre(tab) {
    const [box, row] = [tab.getBoundingClientRect(), list.getBoundingClientRect()];
    list.scrollLeft += box.left - row.left - (row.width - box.width) / 2;
  }
  return {
    element: list,
    /** Hide the tabs of all other entries. @param {Tab[]} offered */
    offer(offered) {
      for (const tab of tabs) tab.hidden = !offered.some(({ id }) => tab.id === `tab-${id}`);
    },
    /** @param {Tab} open */
    set({ id }) {
      panel.setAttribute("aria-labelledby", `tab-${id}`);
      for (const tab of tabs) {
        const isOpen = tab.id === `tab-${id}`;
        tab.ariaSelected = String(isOpen);
        tab.tabIndex = isOpen ? 0 : -1;
        // On a phone the tabs are one row that scrolls.
        if (isOpen) requestAnimationFrame(() => centre(tab));
      }
    },
  };
}
