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
import { counted } from "heatmap/lib/numbers.js";
import { REASONING, withReasoning } from "heatmap/lib/passages.js";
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
  let wasMarked = false;
  let modes = createModes();
  let selected = 0;
  const given = find("#given");
  /** @type {Block[]} */
  let blocks = [];
  /** @type {Map<number, HTMLElement>} What opens or folds each block of reasoning, by its start. */
  const toggles = new Map();

  const modeName = () => selection.choice("colour", Object.keys(COLOUR_MODES));
  const mode = () => COLOUR_MODES[modeName()];
  // The reader may prefer the page's own colours, and clicks then select as usual.
  const painting = () => (selection.flag("keep_colour") ? null : offered);
  const clicks = () => (offered && !painting() ? null : offeredClicks);
  const text = createTokenText({
    label: "The prompt and its continuation",
    onPick,
    onClick: (index, event) => clicks()?.onClick(index, event) ?? false,
    lead: given,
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
    find("#prompt-control").hidden = !!trace.info && !trace.prompt_length;
    // Hiding it would move the view that is being read.
    find("#colour_prompt").toggleAttribute("disabled", painting() !== null);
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
    text.draw(trace.tokens, trace.prompt_length, ({ first, last }) => swatchOf(first, last), blocks);
    const marks = now ? foldMarks(swatchOf) : null;
    for (const block of blocks) {
      if (marks?.has(block) || block.role === REASONING || wasMarked)
        text.annotate(block, [block.role === REASONING && toggleOf(block), marks?.get(block)]);
    }
    wasMarked = marks !== null;
    drawToggles();
  }

  /** Work out the blocks anew, as the tokens have changed. */
  function layOut() {
    blocks = withReasoning(trace, given.querySelector("[data-reply]")?.getAttribute("data-reply") ?? null);
  }

  /** @param {Block} block */
  const endOf = (block) => blocks[blocks.indexOf(block) + 1]?.start ?? trace.tokens.length;
  /** @param {Block} block */
  const holdsSelection = (block) => block.start <= selected && selected < endOf(block);

  /** @param {Block} block Of reasoning. Until an answer follows it, it is all there is to read. */
  function toggleOf(block) {
    if (block === blocks.at(-1)) return null;
    function onclick() {
      const now = /** @type {Block} */ (blocks.findLast(({ start }) => start <= block.start));
      const isOpen = selection.flag("show_reasoning") || holdsSelection(now);
      selection.set({ show_reasoning: !isOpen, ...(holdsSelection(now) && { token: endOf(now) }) });
    }
    const toggle = toggles.get(block.start) ?? html("button", { type: "button", class: "link", onclick });
    toggles.set(block.start, toggle);
    return toggle;
  }

  function drawToggles() {
    if (!toggles.size) return;
    text.element.classList.toggle("shows-reasoning", selection.flag("show_reasoning"));
    for (const block of blocks) {
      const toggle = toggles.get(block.start);
      if (!toggle) continue;
      const isOpen = selection.flag("show_reasoning") || holdsSelection(block);
      const words = isOpen ? "Hide" : `Show ${counted(endOf(block) - block.start, "token")}`;
      if (toggle.textContent !== words) toggle.textContent = words;
      toggle.ariaExpanded = String(isOpen);
    }
  }

  /**
   * Folded tokens can hold most of what a view shows, so a mark in their colour stands for them.
   * @param {(first: number, last: number) => string} swatchOf
   * @returns {Map<Block, Node[]>} By the block that carries them.
   */
  function foldMarks(swatchOf) {
    /** @type {(start: number, end: number, kind: "template" | "reasoning") => Node} */
    function mark(start, end, kind) {
      const title = `Show the ${kind}: tokens ${start} to ${end - 1}`;
      const onclick = () => selection.set({ [`show_${kind}`]: true });
      return html(
        "span",
        { class: `fold-mark is-${kind}-mark ${swatchOf(start, end - 1)}`, title, onclick },
        "…",
      );
    }
    const marks = new Map(
      [...folds(blocks)].map(({ block, first }) => [block, [mark(first, block.start, "template")]]),
    );
    for (const block of blocks.slice(0, -1).filter(({ role }) => role === REASONING))
      marks.set(block, [...(marks.get(block) ?? []), mark(block.start, endOf(block), "reasoning")]);
    return marks;
  }

  /** What is folded on the page is folded in a figure too. @param {Painting | null} painted */
  function snapshot(painted) {
    const lead = /** @type {Element} */ (given.cloneNode(true));
    lead.removeAttribute("id");
    lead.removeAttribute("data-refresh");
    const copy = createTokenText({ label: trace.title, onPick() {}, lead });
    const isMuted = (/** @type {number} */ last) =>
      last < trace.prompt_length && !selection.flag("colour_prompt");
    /** @type {(first: number, last: number) => string} */
    const swatchOf = painted
      ? swatchesOf(painted)
      : (first, last) => (isMuted(last) ? "muted" : ownSwatch(first, last));
    copy.draw(trace.tokens, trace.prompt_length, ({ first, last }) => swatchOf(first, last), blocks);
    if (painted) copy.select(selected);
    const marks = painted && foldMarks(swatchOf);
    for (const block of blocks) copy.annotate(block, [marks?.get(block)]);
    for (const turn of copy.element.querySelectorAll(".is-folded")) {
      if (selection.flag("show_template")) turn.classList.add("is-unfolded");
      else if (!turn.classList.contains("is-unfolded")) turn.remove();
    }
    const showsReasoning =
      selection.flag("show_reasoning") ||
      blocks.some((block) => block.role === REASONING && holdsSelection(block));
    copy.element.classList.toggle("shows-reasoning", showsReasoning);
    for (const turn of showsReasoning
      ? []
      : copy.element.querySelectorAll(".is-reasoning:not(:last-child)")) {
      find(".turn-text", turn).remove();
      find(".turn-role", turn).append(html("span", {}, "not shown"));
    }
    const shown = [selection.flag("show_template") && "template", showsReasoning && "reasoning"];
    for (const mark of copy.element.querySelectorAll(".fold-mark"))
      if (shown.some((kind) => mark.classList.contains(`is-${kind}-mark`))) mark.remove();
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
      snapshot: () => snapshot(offered),
    };
  }

  find(".reading-controls").addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement) selection.set({ [target.id]: target.checked });
  });
  // The notes are swapped when a running trace ends, so their parent listens.
  find(".reading-body").addEventListener("click", ({ target }) => {
    const token = target instanceof HTMLElement && target.dataset.select;
    if (token) onPick(Number(token), { isStep: false });
  });
  selection.subscribe((changed) => {
    if (changed.has("colour") || changed.has("keep_colour")) draw();
    if (changed.has("show_reasoning")) drawToggles();
    if (!SWITCHES.some((key) => changed.has(key))) return;
    drawControls();
    text.select(selected);
  });
  layOut();
  drawControls();
  return {
    element: text.element,
    keepInSight: text.keepInSight,
    showFrom: text.showFrom,
    mode,
    /** Draw the tokens that the trace has now. */
    refresh() {
      layOut();
      draw();
    },
    /** The first token of the answer, past any reasoning and what a schema dictated. */
    answerStart() {
      const start =
        blocks.at(-2)?.role === REASONING ? endOf(blocks[blocks.length - 2]) : trace.prompt_length;
      let index = start;
      while (trace.tokens[index]?.dictated) index++;
      return index < trace.tokens.length ? index : start;
    },
    lend,
    /** The text in the colours that are on the screen, under their legend. */
    pictures: () => [painting()?.legend ?? legend(mode().scale), snapshot(painting())],
    /** @param {number} index */
    select(index) {
      selected = index;
      text.select(index);
      drawToggles();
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
