/**
 * The text stays at the top of the screen while a view scrolls under it. `css/workbench.css` does that;
 * this tells it how much room the text takes, and brings a view into sight.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 */
import { find } from "heatmap/lib/dom.js";

// With less than this of a view on the screen, the page scrolls to it.
const ENOUGH_OF_A_VIEW = 200;

/**
 * @param {Selection} selection
 * @param {() => void} onResize The text has more or less room than it had.
 */
export function startDock(selection, onResize) {
  const [viewer, views, text, expander] = [".viewer", "#views", "#text", "#expand"].map((name) => find(name));
  // Which of the two stays depends on the width of the screen.
  const parts = [find(".reading"), find(".reading-text")];
  const docked = () => parts.find((part) => getComputedStyle(part).position === "sticky");

  function measure() {
    const height = docked()?.getBoundingClientRect().height ?? 0;
    // Set on the root, it would have every token's style worked out again.
    views.style.setProperty("--dock-height", `${Math.floor(height)}px`);
    const scroller = text.firstElementChild;
    const isCut = scroller !== null && scroller.scrollHeight > scroller.clientHeight + 1;
    expander.hidden = !isCut && !selection.flag("expand");
    return height;
  }

  function arrange() {
    viewer.classList.toggle("has-view", selection.text("view") !== null);
    viewer.classList.toggle("is-expanded", selection.flag("expand"));
    expander.textContent = selection.flag("expand") ? "Collapse" : "Expand";
    expander.ariaExpanded = String(selection.flag("expand"));
  }

  /** Scroll the page so that the open view starts under the text, unless its start is well in sight. */
  function showView() {
    const [ceiling, { top }] = [measure(), views.getBoundingClientRect()];
    const sheet = find("#inspector");
    const isPhone = getComputedStyle(sheet).position === "fixed";
    if (isPhone || top < ceiling || top > innerHeight - ENOUGH_OF_A_VIEW) scrollBy(0, top - ceiling);
  }

  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      measure();
      onResize();
    }),
  );
  for (const part of parts) observer.observe(part);
  expander.addEventListener("click", () => selection.set({ expand: !selection.flag("expand") }));
  selection.subscribe((changed) => {
    if (changed.has("view") || changed.has("expand")) arrange();
    if (changed.has("show_template") || changed.has("show_reasoning")) requestAnimationFrame(measure);
  });
  arrange();
  return { showView };
}
