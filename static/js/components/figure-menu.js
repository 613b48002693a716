/**
 * The Export menu's figures: which panel, how wide, and in which format.
 *
 * @import { Figure, Sheet } from "heatmap/components/figure.js"
 * @typedef {"text" | "view"} Subject
 */
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";

// At this density the smallest labels print at about 6.5 points.
const PIXELS_PER_MILLIMETRE = 5.2;
// Both sides of `.figure-stage`.
const MARGINS = 32;
const LEAST_SCREEN_WIDTH = 720;

/**
 * @param {object} page
 * @param {Record<Subject, () => Figure[]>} page.figures
 * @param {(kind: string) => Sheet} page.sheet `kind` is a few words for the file's name.
 */
export function startFigureMenu({ figures, sheet }) {
  const menu = /** @type {HTMLDetailsElement} */ (find("details.menu"));
  const error = find("#figure-error");
  const [panel, width] = ["panel", "width"].map(
    (name) => /** @type {HTMLSelectElement} */ (find(`#figure-${name}`)),
  );
  let isSaving = false;

  function listPanels() {
    const [names, chosen] = [figures.view().map(nameOf), panel.value];
    const options = names.map((name) => html("option", { value: name, selected: name === chosen }, name));
    setChildren(panel, html("option", { value: "" }, "All panels"), options);
    find("#figure-panel-row").hidden = names.length < 2;
  }

  /** @param {Subject} subject @param {"svg" | "png"} format */
  async function save(subject, format) {
    const { downloadFigure } = await import("heatmap/components/figure.js");
    const [holder, millimetres] = [find("#tab-panel"), Number(width.value) || null];
    const pixels = millimetres
      ? Math.round(millimetres * PIXELS_PER_MILLIMETRE) - MARGINS
      : Math.max(holder.clientWidth, LEAST_SCREEN_WIDTH);
    const output = { format, pixels, millimetres };
    if (subject === "text") return downloadFigure(figures.text(), sheet("text"), output);
    await drawnAt(holder, pixels, () => {
      listPanels();
      const chosen = figures.view().filter((figure) => !panel.value || nameOf(figure) === panel.value);
      return downloadFigure(chosen, sheet(chosen[0] ? firstClause(chosen[0].title) : ""), output);
    });
  }

  for (const button of menu.querySelectorAll("button")) {
    const subject = /** @type {Subject | undefined} */ (button.dataset.figure);
    if (!subject) continue;
    button.addEventListener("click", async () => {
      if (isSaving) return;
      [isSaving, error.textContent] = [true, ""];
      try {
        await save(subject, /** @type {"svg" | "png"} */ (button.value));
      } catch (refusal) {
        error.textContent = messageOf(refusal);
      } finally {
        isSaving = false;
      }
    });
  }
  menu.addEventListener("toggle", () => menu.open && listPanels());
  document.addEventListener("click", ({ target }) => {
    // A download starts with a click on a link that is not in the page.
    if (target instanceof Node && target.isConnected && !menu.contains(target)) menu.open = false;
  });
  menu.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    find("summary", menu).focus();
  });
}

/** @param {Figure} figure */
function nameOf({ name, title }) {
  return name ?? firstClause(title);
}

/** @param {string} title */
function firstClause(title) {
  return title.split(/[.:,]| of | while | for /)[0];
}

/**
 * Every chart and grid redraws itself when its width changes, so the view is given the figure's for a moment.
 * @param {HTMLElement} holder
 * @param {number} pixels
 * @param {() => Promise<void>} use
 */
async function drawnAt(holder, pixels, use) {
  const views = find("#views");
  Object.assign(views.style, { height: `${views.offsetHeight}px`, overflow: "clip" });
  holder.style.width = `${pixels}px`;
  try {
    // The change is noticed in one frame and drawn in the next, which may bring a scroll bar to be noticed.
    for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
    await use();
  } finally {
    holder.style.width = views.style.height = views.style.overflow = "";
  }
}
