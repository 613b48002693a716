import { html } from "heatmap/lib/dom.js";

/** @type {Record<string, number>} */
const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

/**
 * Tabs over one panel, whose content the caller changes.
 * @param {string} name
 * @param {{ id: string, label: string }[]} entries
 * @param {(id: string) => void} onPick
 * @param {Node[]} content
 */
export function createTabs(name, entries, onPick, content) {
  const panel = html("div", { id: "tab-panel", class: "stack", role: "tabpanel" }, content);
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
  const list = html("div", { class: "tabs", role: "tablist", "aria-label": name }, tabs);
  /** @param {HTMLElement} tab */
  function centre(tab) {
    const [box, row] = [tab.getBoundingClientRect(), list.getBoundingClientRect()];
    list.scrollLeft += box.left - row.left - (row.width - box.width) / 2;
  }
  return {
    element: html("div", { class: "tabbed" }, list, panel),
    /** Hide the tabs of all other entries. @param {{ id: string }[]} offered */
    offer(offered) {
      for (const tab of tabs) tab.hidden = !offered.some(({ id }) => tab.id === `tab-${id}`);
    },
    /** @param {string} id */
    set(id) {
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
