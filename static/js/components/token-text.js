/**
 * Running text in which each token has a colour and can be selected. A conversation is set in blocks.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Run } from "heatmap/lib/tokens.js"
 * @import { Block, Token } from "heatmap/lib/types.js"
 * @typedef {ReturnType<typeof createTokenText>} TokenText
 */

import { html, setChildren } from "heatmap/lib/dom.js";
import { clamp } from "heatmap/lib/numbers.js";
import { codePieces, REASONING } from "heatmap/lib/passages.js";
import { COLOUR_MODES, hottestSwatch } from "heatmap/lib/scales.js";
import { runsOf } from "heatmap/lib/tokens.js";
import { capitalised } from "heatmap/lib/wording.js";

// A short word in an alphabet that is written left to right, with the space that leads it.
const WORD = /^ [!-\u058f]{1,20}$/;
// Scripts whose letters join or run right to left, combining marks, and the parts of a composed emoji.
const JOINING =
  /[\u0590-\u1cff\ua800-\uabff\ufb1d-\ufeff\u{1f1e6}-\u{1f1ff}]|[\u0300-\u036f]|\u200c|\u200d|\p{Emoji_Modifier}/u;

/**
 * @param {object} options
 * @param {string} options.label
 * @param {(index: number, how: { isStep: boolean }) => void} options.onPick
 * @param {(index: number, event: MouseEvent) => boolean} [options.onClick] True keeps a click from picking.
 * @param {Element} [options.lead] Messages with no tokens, which stand before the text while there are any.
 */
export function createTokenText({ label, onPick, onClick, lead }) {
  const element = html("div", {
    class: "token-text is-selectable",
    tabindex: 0,
    role: "group",
    "aria-label": `${label}. Arrow keys move between tokens.`,
  });
  /** @type {Run[]} */
  let runs = [];
  /** @type {HTMLElement[]} */
  const spans = [];
  /** @type {number | null} */
  let selected = null;
  let count = 0;
  /** @type {Map<number, HTMLElement>} The blocks that are drawn, by their start. */
  const turns = new Map();
  let drawnBlocks = "";
  /** @type {boolean[]} Which runs are JSON or code. */
  let isCode = [];

  /** @param {number | null} index */
  const placeOf = (index) =>
    runs.findIndex((run) => index !== null && run.first <= index && index <= run.last);

  /**
   * @param {Token[]} tokens
   * @param {number} promptLength
   * @param {(run: Run) => string} swatchOf
   * @param {Block[]} [blocks]
   */
  function draw(tokens, promptLength, swatchOf, blocks = []) {
    const next = runsOf(tokens);
    count = tokens.length;
    // While tokens arrive, those already drawn stay put, so that a click on one is not lost.
    let kept = 0;
    while (runs[kept] && next[kept]?.last === runs[kept].last && next[kept].text === runs[kept].text) kept++;
    const layout = JSON.stringify(blocks);
    if (layout !== drawnBlocks) kept = 0;
    drawnBlocks = layout;
    if (kept < next.length) isCode = codeRuns(next, blocks);
    if (!kept) {
      setChildren(element, lead?.firstElementChild && lead);
      turns.clear();
    }
    for (const span of spans.splice(kept)) {
      if (span.previousSibling?.nodeName === "WBR") span.previousSibling.remove();
      span.remove();
    }
    for (const { first, last, text } of next.slice(kept)) {
      const holder = holderOf(blocks.findLast(({ start }) => start <= last));
      if (WORD.test(text)) holder.append(html("wbr"));
      spans.push(holder.appendChild(html("span", { "data-token": first }, withLineEnds(text))));
    }
    runs = next;
    runs.forEach((run, place) => {
      const names = `token ${swatchOf(run)}${kindOf(run, tokens, promptLength)}${isCode[place] ? " is-code" : ""}`;
      if (spans[place].className !== names) spans[place].className = names;
    });
    mark();
  }

  /** @param {Block | undefined} block */
  function holderOf(block) {
    if (!block) return element;
    const holder = turns.get(block.start) ?? html("div", { class: "turn-text" });
    if (!turns.has(block.start)) {
      const role = html("div", { class: "turn-role" }, roleName(block));
      const kind = block.is_folded ? " is-folded" : block.role === REASONING ? " is-reasoning" : "";
      element.append(html("div", { class: `turn${kind}` }, role, holder));
      turns.set(block.start, holder);
    }
    return holder;
  }

  /**
   * Put something beside the name of a block's role, in place of what was there.
   * @param {Block} block
   * @param {(Child | Child[])[]} notes
   */
  function annotate(block, notes) {
    const role = turns.get(block.start)?.previousElementSibling;
    if (role) setChildren(role, roleName(block), ...notes);
  }

  /** A folded block opens while it holds the selection. */
  function mark() {
    const span = spans[placeOf(selected)];
    const [turn, opened] = [
      span?.closest(".is-folded, .is-reasoning"),
      element.querySelector(".is-unfolded"),
    ];
    element.querySelector("[aria-current]")?.removeAttribute("aria-current");
    span?.setAttribute("aria-current", "true");
    if (turn !== opened) opened?.classList.remove("is-unfolded");
    turn?.classList.add("is-unfolded");
    return span;
  }

  /**
   * Outline a token, and scroll the text, though not the page, to it.
   * @param {number | null} index
   */
  function select(index) {
    selected = index;
    const box = mark()?.getBoundingClientRect();
    const frame = element.getBoundingClientRect();
    if (box && (box.top < frame.top || box.bottom > frame.bottom)) {
      element.scrollTop += box.top - frame.top - (frame.height - box.height) / 2;
    }
  }

  /**
   * The token straight above or below the selected one.
   * @param {-1 | 1} direction
   */
  function onNextLine(direction) {
    const start = placeOf(selected);
    const from = spans[start]?.getClientRects()[0];
    if (!from) return runs[0].first;
    let nearest = { place: start, distance: Infinity, top: Number.NaN };
    for (let place = start + direction; spans[place]; place += direction) {
      const box = spans[place].getClientRects()[0];
      if (!box || Math.abs(box.top - from.top) < from.height / 2) continue;
      if (Math.abs(box.top - nearest.top) > from.height / 2) break;
      const distance = Math.abs(box.left + box.right - from.left - from.right);
      if (distance < nearest.distance) nearest = { place, distance, top: box.top };
    }
    return runs[nearest.place].first;
  }

  /** @type {Record<string, () => number>} */
  const moves = {
    ArrowLeft: () => (selected ?? 1) - 1,
    ArrowRight: () => (selected ?? -1) + 1,
    ArrowUp: () => onNextLine(-1),
    ArrowDown: () => onNextLine(1),
    Home: () => 0,
    End: () => Infinity,
  };
  element.addEventListener("keydown", (event) => {
    if (!moves[event.key] || !runs.length || event.altKey || event.metaKey) return;
    event.preventDefault();
    onPick(clamp(moves[event.key](), 0, count - 1), { isStep: true });
    spans[placeOf(selected)]?.scrollIntoView({ block: "nearest" });
  });
  element.addEventListener("click", (event) => {
    const run = runs[spans.findIndex((span) => event.target instanceof Node && span.contains(event.target))];
    if (!run || onClick?.(run.first, event)) return;
    // Clicking a character again moves on to the next of the tokens that spell it.
    const isInside = selected !== null && run.first <= selected && selected < run.last;
    onPick(isInside ? Number(selected) + 1 : run.first, { isStep: false });
  });

  /** Scroll the page to the selected token, unless the reader has left the text for something below. */
  function keepInSight() {
    if (element.getBoundingClientRect().bottom > 0)
      spans[placeOf(selected)]?.scrollIntoView({ block: "nearest" });
  }

  /**
   * Show as much of the text from a token on as there is room for, scrolling the text and the page.
   * @param {number} index
   */
  function showFrom(index) {
    const span = spans[placeOf(index)];
    if (!span) return;
    const room = element.clientHeight;
    // A third of the room is left for what came before.
    element.scrollTop += span.getBoundingClientRect().top - element.getBoundingClientRect().top - room / 3;
    element.scrollIntoView({ block: "nearest" });
  }

  return { element, draw, annotate, select, keepInSight, showFrom };
}

/**
 * Generated text that is only to be read, coloured by probability.
 * @param {Token[]} tokens
 */
export function plainTokenText(tokens) {
  const spans = runsOf(tokens).flatMap((run) => {
    const swatch = hottestSwatch(COLOUR_MODES.probability, tokens.slice(run.first, run.last + 1));
    const span = html("span", { class: `token ${swatch}${kindOf(run, tokens, 0)}` }, withLineEnds(run.text));
    return WORD.test(run.text) ? [html("wbr"), span] : span;
  });
  return html("div", { class: "token-text" }, spans);
}

/**
 * Each block is read by itself, so that a message's open bracket does not run on into the next.
 * @param {Run[]} runs
 * @param {Block[]} blocks
 */
function codeRuns(runs, blocks) {
  /** @type {string[][]} */
  const held = [[]];
  let place = 0;
  for (const { last, text } of runs) {
    for (; place < blocks.length && blocks[place].start <= last; place++) held.push([]);
    held[held.length - 1].push(text);
  }
  return held.flatMap(codePieces);
}

/** @param {Block} block */
function roleName({ role, is_folded }) {
  if (!role) return "";
  return is_folded ? "Built in" : capitalised(role);
}

/**
 * @param {Run} run
 * @param {Token[]} tokens
 * @param {number} promptLength
 */
function kindOf({ first, last, text }, tokens, promptLength) {
  const kinds = {
    " is-prompt": last < promptLength,
    " is-special": tokens[last].special,
    " is-forced": tokens.slice(first, last + 1).some((token) => token.forced),
    " is-overruled": tokens.slice(first, last + 1).some((token) => token.wanted),
    " is-joined": JOINING.test(text),
  };
  return Object.entries(kinds).reduce((names, [name, holds]) => (holds ? names + name : names), "");
}

/**
 * The stylesheet draws ↵ in each marker, so that copied text does not hold it.
 * @param {string} text
 */
function withLineEnds(text) {
  return text
    .split("\n")
    .flatMap((line, place) => (place ? [html("i", { class: "line-end" }), `\n${line}`] : line));
}
