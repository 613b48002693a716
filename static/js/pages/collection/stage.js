/** An item's live view, which is its embed in a frame. */
import { find, html } from "heatmap/lib/dom.js";

/**
 * @param {HTMLElement} item Has `data-embed`, and its title in `[data-title]`.
 * @param {(inside: Document) => void} [onLoad]
 */
export function liveFrame(item, onLoad) {
  const title = find("[data-title]", item).textContent?.trim();
  const frame = html("iframe", { src: item.dataset.embed, title });
  frame.addEventListener("load", () => {
    // Null if the item has been closed or deleted since this page was drawn.
    const inside = frame.contentDocument;
    if (!inside) return frame.replaceWith(html("p", { class: "placeholder" }, "This cannot be shown now."));
    inside.documentElement.classList.add("in-collection");
    const named = new URLSearchParams(inside.location.search);
    inside.documentElement.dataset.shows = ["view", "token"].find((key) => named.has(key)) ?? "text";
    frame.classList.add("is-loaded");
    onLoad?.(inside);
  });
  return frame;
}

/**
 * Calls back with the height of a frame's content, whenever that changes.
 * @param {Document} inside
 * @param {(height: number) => void} onHeight
 */
export function watchHeight(inside, onHeight) {
  const main = inside.querySelector("main");
  if (!main || !inside.defaultView) return;
  // In the next frame, since the callback may resize what is observed.
  const measure = () => requestAnimationFrame(() => main.offsetHeight && onHeight(main.offsetHeight));
  new inside.defaultView.ResizeObserver(measure).observe(main);
}

/** Only the items near the screen are live, so that a long collection costs no more than a short one. */
export function startStages() {
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        target.querySelector("iframe, .placeholder")?.remove();
        const item = /** @type {HTMLElement} */ (target.parentElement);
        const fit = (/** @type {number} */ height) => item.style.setProperty("--view-height", `${height}px`);
        if (isIntersecting) target.append(liveFrame(item, (inside) => watchHeight(inside, fit)));
      }
    },
    { rootMargin: "100% 0px 50%" },
  );
  for (const stage of document.querySelectorAll(".item > .stage")) observer.observe(stage);
}
