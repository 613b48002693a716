/**
 * A row of tabs, under the questions that they answer. Where they do not all fit, the questions make the
 * first row, and the open question's tabs the second.
 *
 * @typedef {{ question: string, short: string }} Group
 * @typedef {{ id: string, label: string, group?: Group }} Labelled
 */
import { html, onWidthChange } from "heatmap/lib/dom.js";

/** @type {Record<string, number>} */
const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

/**
 * @param {Labelled[]} entries Those of one group stand together.
 * @param {HTMLElement} panel
 * @param {(id: string) => void} onPick
 */
export function createTabs(entries, panel, onPick) {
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
  const groups = [...new Set(entries.map(({ group }) => group))].map((group) =>
    createGroup(
      group,
      tabs.filter((_, place) => entries[place].group === group),
    ),
  );
  const element = html(
    "div",
    { class: "tab-bar" },
    groups.map((group) => group.element),
  );
  let offeredIds = "";

  function arrange() {
    element.classList.remove("is-stacked");
    const isTight = groups.length > 1 && element.scrollWidth > element.clientWidth;
    element.classList.toggle("is-stacked", isTight);
  }

  onWidthChange(element, arrange);
  document.fonts.ready.then(arrange);
  return {
    element,
    /** Hide the tabs of all other entries, and the groups that are left with none. @param {Labelled[]} offered */
    offer(offered) {
      const ids = offered.map(({ id }) => `tab-${id}`);
      if (ids.join() === offeredIds) return;
      offeredIds = ids.join();
      for (const tab of tabs) tab.hidden = !ids.includes(tab.id);
      for (const group of groups) group.element.hidden = group.tabs.every((tab) => tab.hidden);
      arrange();
    },
    /** @param {Labelled} open */
    set({ id }) {
      panel.setAttribute("aria-labelledby", `tab-${id}`);
      for (const tab of tabs) {
        const isOpen = tab.id === `tab-${id}`;
        tab.ariaSelected = String(isOpen);
        tab.tabIndex = isOpen ? 0 : -1;
        if (isOpen) requestAnimationFrame(() => centre(tab));
      }
      for (const group of groups) group.update();
    },
  };
}

/**
 * A group's question leads to the tab that was last open in it.
 * @param {Group | undefined} group
 * @param {HTMLElement[]} tabs
 */
function createGroup(group, tabs) {
  let last = tabs[0];
  const onclick = () => [last, ...tabs].find((tab) => !tab.hidden)?.click();
  const question =
    group &&
    html(
      "button",
      { type: "button", class: "tab-question", onclick },
      html("span", { class: "is-full" }, group.question),
      html("span", { class: "is-short" }, group.short),
    );
  const list = html(
    "div",
    { class: "tabs", role: "tablist", "aria-label": group?.question ?? "Views" },
    tabs,
  );
  const element = html("div", { class: "tab-group" }, question, list);
  return {
    element,
    tabs,
    update() {
      const open = tabs.find((tab) => tab.ariaSelected === "true");
      last = open ?? last;
      element.classList.toggle("is-open", !!open);
      question?.setAttribute("aria-current", String(!!open));
    },
  };
}

/** A row that is too long for a phone scrolls. @param {HTMLElement} tab */
function centre(tab) {
  const list = /** @type {HTMLElement} */ (tab.parentElement);
  const [box, row] = [tab.getBoundingClientRect(), list.getBoundingClientRect()];
  list.scrollLeft += box.left - row.left - (row.width - box.width) / 2;
}
