/**
 * The page's one text, with its controls and legend. The open view may borrow its colours and its clicks.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Block, Trace } from "heatmap/lib/types.js"
 * @import { Clicks, LentText, Painting } from "heatmap/pages/trace/views.js"
 */
import { dropdown } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { createTokenText } from "heatmap/components/token-text.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { COLOUR_MODES, hottestSwatch } from "heatmap/lib/scales.js";

const BY_VIEW = "view";
/** Checkboxes that the stylesheet reads, so that they work with no script. Each id is a key of the URL. */
const SWITCHES = ["colour_prompt", "show_template"];

/**
 * @param {object} page
 * @param {Trace} page.trace
 * @param {Selection} page.selection
 * @param {(index: number, how: { isStep: boolean }) => void} page.onPick
 */
export function createMainText({ trace, selection, onPick }) {
  /** @type {Painting | null} */
  let offered = null;
  /** @type {Clicks | null} */
  let offeredClicks = null;
  /** @type {string | undefined} The painting's name, as "Colour by" lists it. */
  let listedName = "";
  let modes = createModes();
  let selected = 0;

  const modeName = () => selection.choice("colour", Object.keys(COLOUR_MODES));
  const mode = () => COLOUR_MODES[modeName()];
  // The reader may prefer the page's own colours, and clicks then select as usual.
  const painting = () => (selection.flag("keep_colour") ? null : offered);
  const clicks = () => (offered && !painting() ? null : offeredClicks);
  const text = createTokenText({
    label: "The prompt and its continuation",
    onPick,
    onClick: (index, event) => clicks()?.onClick(index, event) ?? false,
  });

  function createModes() {
    /** @type {[string, string][]} */
    const own = Object.entries(COLOUR_MODES).map(([name, { label }]) => [name, label]);
    const made = dropdown("Colour by", offered ? [[BY_VIEW, offered.name], ...own] : own, (colour) =>
      selection.set(colour === BY_VIEW ? { keep_colour: null } : { colour, keep_colour: offered !== null }),
    );
    listedName = offered?.name;
    setChildren(find("#colour-mode"), made.element);
    return made;
  }

  function ownLegend() {
    const { scale, value, label } = mode();
    const origin = trace.info?.server ? "server" : trace.info?.source && "imported file";
    if (origin && trace.tokens.length && trace.tokens.every((token) => value(token) === null)) {
      const missing = mode() === COLOUR_MODES.relative ? "top choices" : label.toLowerCase();
      return html("p", { class: "hint" }, `The ${origin} gives no ${missing}.`);
    }
    return legend(scale, mode() === COLOUR_MODES.probability ? { from: "Expected", to: "Surprising" } : {});
  }

  function drawControls() {
    if (listedName !== offered?.name) modes = createModes();
    modes.set(painting() ? BY_VIEW : modeName());
    setChildren(find("#legend"), painting()?.legend ?? ownLegend());
    find("#prompt-control").hidden = painting() !== null || (!!trace.info && !trace.prompt_length);
    const [hint, words] = [find("#click-hint"), clicks()?.hint ?? ""];
    if (hint.textContent !== words) hint.textContent = words;
    for (const key of SWITCHES) {
      const box = document.getElementById(key);
      if (box instanceof HTMLInputElement) box.checked = selection.flag(key);
    }
  }

  /** @param {number} first @param {number} last */
  const ownSwatch = (first, last) => hottestSwatch(mode(), trace.tokens.slice(first, last + 1));

  function draw() {
    const now = painting();
    const swatchOf = now ? swatchesOf(now) : ownSwatch;
    drawControls();
    text.element.classList.toggle("is-painted", now !== null);
    text.draw(trace.tokens, trace.prompt_length, ({ first, last }) => swatchOf(first, last), trace.blocks);
    for (const { block, first } of folds(trace.blocks)) {
      text.annotate(block, now && foldMark(first, block.start, swatchOf));
    }
  }

  /**
   * Folded tokens can hold most of what a view shows, so a mark in their colour stands for them.
   * @param {number} start
   * @param {number} end
   * @param {(first: number, last: number) => string} swatchOf
   */
  function foldMark(start, end, swatchOf) {
    const title = `Tokens ${start} to ${end - 1} are the template’s. Show them`;
    const onclick = () => selection.set({ show_template: true });
    return html("span", { class: `fold-mark ${swatchOf(start, end - 1)}`, title, onclick });
  }

  /** @param {boolean} isPainted With the open view's colours, and not the page's own. */
  function snapshot(isPainted) {
    const copy = createTokenText({ label: trace.title, onPick() {} });
    const showsAll = isPainted || selection.flag("show_template");
    const isMuted = (/** @type {number} */ last) =>
      last < trace.prompt_length && !selection.flag("colour_prompt");
    /** @type {(first: number, last: number) => string} */
    const swatchOf =
      isPainted && offered
        ? swatchesOf(offered)
        : (first, last) => (isMuted(last) ? "muted" : ownSwatch(first, last));
    copy.draw(trace.tokens, trace.prompt_length, ({ first, last }) => swatchOf(first, last), trace.blocks);
    if (isPainted) copy.select(selected);
    for (const turn of copy.element.querySelectorAll(".is-folded")) {
      if (showsAll) turn.classList.add("is-unfolded");
      else turn.remove();
    }
    return copy.element;
  }

  /**
   * @param {AbortSignal} until
   * @returns {LentText}
   */
  function lend(until) {
    until.addEventListener("abort", () => {
      const wasPainted = offered !== null;
      [offered, offeredClicks] = [null, null];
      if (wasPainted) draw();
      else drawControls();
    });
    return {
      paint(next) {
        if (until.aborted) return;
        offered = next;
        draw();
      },
      takeClicks(next) {
        if (until.aborted) return;
        offeredClicks = next;
        drawControls();
      },
      snapshot: () => snapshot(true),
    };
  }

  find(".reading-controls").addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement) selection.set({ [target.id]: target.checked });
  });
  selection.subscribe((changed) => {
    if (changed.has("colour") || changed.has("keep_colour")) draw();
    if (!SWITCHES.some((key) => changed.has(key))) return;
    drawControls();
    text.select(selected);
  });
  drawControls();
  return {
    element: text.element,
    keepInSight: text.keepInSight,
    mode,
    draw,
    lend,
    snapshot: () => snapshot(false),
    /** @param {number} index */
    select(index) {
      selected = index;
      text.select(index);
    },
  };
}

/**
 * Each block that follows folded ones, with the first of their tokens.
 * @param {Block[]} blocks
 */
function* folds(blocks) {
  /** @type {number | null} */
  let first = null;
  for (const block of blocks) {
    if (!block.is_folded && first !== null) yield { block, first };
    first = block.is_folded ? (first ?? block.start) : null;
  }
}

/**
 * @param {Painting} painting
 * @returns {(first: number, last: number) => string}
 */
function swatchesOf({ swatchOf, spans = [] }) {
  if (swatchOf) return swatchOf;
  return (first, last) => {
    const span = spans.find(({ start, end }) => start <= last && first < end);
    if (!span) return "unknown";
    const marks = [
      span.start < first && "is-continued",
      last + 1 < span.end && "is-continuing",
      span.isMarked && "is-marked",
    ];
    return [span.swatch, ...marks].filter(Boolean).join(" ");
  };
}
