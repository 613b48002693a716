/**
 * Present: one item at a time on the whole screen. The slide's number is `present` in the URL.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 */
import { find, setChildren } from "heatmap/lib/dom.js";
import { liveFrame, watchHeight } from "heatmap/pages/collection/stage.js";

const SWIPE_PIXELS = 60;
// A view is enlarged as if the stage were between these widths, in pixels: as far as its height allows.
const [NARROWEST_VIEW, WIDEST_VIEW] = [560, 1080];
// A presenter's remote sends these two. Inside a view, the arrows move among its tokens.
const PAGE_KEYS = { PageDown: 1, PageUp: -1 };
const KEYS = { ...PAGE_KEYS, " ": 1, ArrowRight: 1, ArrowLeft: -1, Home: -Infinity, End: Infinity };

/** @param {Selection} selection */
export function startPresenting(selection) {
  const dialog = /** @type {HTMLDialogElement} */ (find("#presentation"));
  const [opener, previous, next] = ["#present-opener", "#slide-previous", "#slide-next"].map((id) =>
    find(id),
  );
  // Read anew each time, as contributions arrive and items move.
  const slides = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-item]")]);
  const current = () => selection.index("present", slides().length + 1) || null;

  /** @param {number} by */
  function step(by) {
    const present = Math.max(1, Math.min((current() ?? 1) + by, slides().length));
    selection.set({ present }, { isStep: true });
  }

  function show() {
    const [number, all] = [current(), slides()];
    if (number === null) {
      setChildren(find("#slide-stage"));
      return dialog.close();
    }
    const item = all[number - 1];
    const frame = item.dataset.embed && liveFrame(item, listenInFrame);
    const isParagraph = dialog.classList.toggle("is-paragraph", item.classList.contains("is-paragraph"));
    find("#slide-title").textContent = (isParagraph ? find("h1") : find("[data-title]", item)).textContent;
    setChildren(find("#slide-caption"), [...find(".caption", item).cloneNode(true).childNodes]);
    setChildren(find("#slide-stage"), frame);
    find("#slide-number").textContent = `${number} of ${all.length}`;
    find("#slide-link").setAttribute("href", item.dataset.url ?? "");
    find("#slide-link").hidden = !item.dataset.url;
    [previous.ariaDisabled, next.ariaDisabled] = [String(number === 1), String(number === all.length)];
    if (!dialog.open) dialog.showModal();
    // The focus may have been in the frame that has just gone.
    if (!dialog.contains(document.activeElement)) find("#slide-title").focus();
  }

  /**
   * @param {HTMLElement | Document} area
   * @param {Record<string, number>} keys
   */
  function listen(area, keys) {
    area.addEventListener("keydown", (event) => {
      const { key, altKey, ctrlKey, metaKey, target } = /** @type {KeyboardEvent} */ (event);
      if (key === " " && target instanceof HTMLButtonElement) return;
      if (!Object.hasOwn(keys, key) || altKey || ctrlKey || metaKey || event.defaultPrevented) return;
      event.preventDefault();
      step(keys[key]);
    });
    onSwipe(area, step);
  }

  /** @param {Document} inside Its keys do not reach the dialog. */
  function listenInFrame(inside) {
    enlarge(find("#slide-stage"), inside);
    listen(inside, PAGE_KEYS);
    inside.addEventListener("keydown", ({ key, defaultPrevented }) => {
      if (key === "Escape" && !defaultPrevented) dialog.close();
    });
  }

  listen(dialog, KEYS);
  previous.addEventListener("click", () => step(-1));
  next.addEventListener("click", () => step(1));
  opener.addEventListener("click", () => slides().length && selection.set({ present: 1 }));
  dialog.addEventListener("close", () => dialog.open || selection.set({ present: null }));
  selection.subscribe((changed) => changed.has("present") && show());
  show();
}

/**
 * Enlarges a slide's view, so that it can be read from the back of a room.
 * @param {HTMLElement} stage
 * @param {Document} inside
 */
function enlarge(stage, inside) {
  let scale = Infinity;
  /** @param {number} wanted It only ever shrinks, so that a view that reflows cannot make it flicker. */
  function shrinkTo(wanted) {
    scale = Math.max(1, stage.clientWidth / WIDEST_VIEW, Math.min(scale, wanted));
    stage.style.setProperty("--scale", String(scale));
  }
  shrinkTo(stage.clientWidth / NARROWEST_VIEW);
  // In small steps, since a wider view is often much shorter. Each one is measured again.
  watchHeight(inside, (height) => {
    const before = scale;
    if (height * scale > stage.clientHeight) shrinkTo(scale * 0.92);
    // The view may have scrolled to its selection while it had less room.
    if (scale < before) inside.defaultView?.scrollTo(0, 0);
  });
}

/**
 * @param {HTMLElement | Document} area
 * @param {(by: number) => void} step Given 1 for a swipe to the left, and −1 for one to the right.
 */
function onSwipe(area, step) {
  /** @type {Touch | null} */
  let start = null;
  area.addEventListener(
    "touchstart",
    (event) => {
      const { touches } = /** @type {TouchEvent} */ (event);
      start = touches.length === 1 && !event.composedPath().some(takesDrags) ? touches[0] : null;
    },
    { passive: true },
  );
  area.addEventListener("touchend", (event) => {
    const [end] = /** @type {TouchEvent} */ (event).changedTouches;
    const [across, down] = start ? [start.screenX - end.screenX, start.screenY - end.screenY] : [0, 0];
    if (Math.abs(across) > Math.max(SWIPE_PIXELS, 2 * Math.abs(down))) step(Math.sign(across));
  });
}

/**
 * A slider, or a grid that scrolls sideways.
 * @param {EventTarget} target It may be a frame's, whose classes are not this window's.
 */
function takesDrags(target) {
  const element = /** @type {Element} */ (target);
  if (element.nodeType !== Node.ELEMENT_NODE) return false;
  const scrolls =
    element.scrollWidth > element.clientWidth && /auto|scroll/.test(getComputedStyle(element).overflowX);
  return scrolls || element.matches("input");
}
