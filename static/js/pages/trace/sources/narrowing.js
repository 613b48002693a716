/**
 * The two ways to narrow Sources: to a phrase of the sentence, and to a stretch of the prompt.
 *
 * @import { Line } from "heatmap/pages/trace/sources/lines.js"
 * @typedef {{ start: number, end: number }} Stretch
 */
import { dropdown } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { excerpt } from "heatmap/lib/tokens.js";

const WORDS = new Intl.Segmenter("en", { granularity: "word" });

/**
 * A sentence's words and punctuation, each of whole tokens.
 * @param {{ start: number, tokens: { text: string }[] }} sentence
 * @returns {Line[]}
 */
export function wordsOf({ start, tokens }) {
  const segments = WORDS.segment(tokens.map(({ text }) => text).join(""));
  const breaks = new Set([...segments].map(({ index }) => index));
  /** @type {Line[]} */
  const words = [];
  let offset = 0;
  for (const [place, { text }] of tokens.entries()) {
    const last = words.at(-1);
    // A token with no text holds the first bytes of the next character.
    const goesOn = last && (!breaks.has(offset) || !last.text.trim() || !tokens[place - 1].text);
    if (goesOn) [last.end, last.text] = [last.end + 1, last.text + text];
    else words.push({ start: start + place, end: start + place + 1, text });
    offset += text.length;
  }
  return words;
}

/**
 * "12-20", as the URL holds a stretch. Null unless it lies within `bounds`.
 * @param {string | null} text
 * @param {Stretch} bounds
 * @returns {Stretch | null}
 */
export function readStretch(text, bounds) {
  const [start, end] = /^\d+-\d+$/.test(text ?? "") ? String(text).split("-").map(Number) : [0, 0];
  return bounds.start <= start && start < end && end <= bounds.end ? { start, end } : null;
}

/**
 * Two lists, for the first and the last of some pieces, and a button that lets the choice go.
 * @param {Line[]} pieces
 * @param {{ first: string, last: string, reset: string }} labels
 * @param {(stretch: string | null) => void} onChange
 */
export function createStretchPicker(pieces, labels, onChange) {
  let [first, last] = [0, pieces.length - 1];
  /** @type {[number, string][]} */
  const options = pieces.map(({ text }, place) => [place, excerpt(text, 24)]);
  /** @param {number} from @param {number} to */
  const pick = (from, to) => onChange(`${pieces[from].start}-${pieces[to].end}`);
  const from = dropdown(labels.first, options, (place) => pick(Number(place), Math.max(last, Number(place))));
  const to = dropdown(labels.last, options, (place) => pick(Math.min(first, Number(place)), Number(place)));
  const onclick = () => onChange(null);
  const reset = html("button", { type: "button", class: "button is-small", onclick }, labels.reset);
  return {
    element: html("div", { class: "row stretch-picker" }, from.element, to.element, reset),
    /** @param {Stretch | null} chosen @param {Stretch} usual What is shown while nothing is chosen. */
    set(chosen, usual) {
      const { start, end } = chosen ?? usual;
      first = Math.max(
        0,
        pieces.findIndex((piece) => piece.end > start),
      );
      last = Math.max(
        first,
        pieces.findLastIndex((piece) => piece.start < end),
      );
      from.set(first);
      to.set(last);
      reset.disabled = chosen === null;
    },
  };
}
