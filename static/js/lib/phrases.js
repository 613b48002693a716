/**
 * Grouping laid-out characters into phrases that SVG can place as one. The browser has already ordered
 * mixed right-to-left and left-to-right text, so a phrase never spans a change of direction or a gap.
 *
 * @typedef {object} Character A grapheme, in reading order.
 * @property {string} text
 * @property {DOMRect} box
 * @property {Element} owner
 * @property {boolean} isByWord Its phrase ends at a space, and not only at the end of the line.
 *
 * @typedef {{ characters: Character[], left: number, right: number, isRightToLeft: boolean }} Phrase
 */

// The blocks that Unicode keeps for scripts written right to left.
const RIGHT_TO_LEFT = /^[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
// Pixels. Boxes of neighbours differ by rounding.
const TOUCHING = 0.75;

/**
 * @param {Character[]} paragraph
 * @returns {Phrase[]}
 */
export function phrasesOf(paragraph) {
  const characters = paragraph.filter(({ text, box }) => box.width > 0 || text.trim());
  /** @type {Phrase[]} */
  const phrases = [];
  /** @type {Phrase | null} */
  let open = null;
  for (const [place, character] of characters.entries()) {
    const { text, box, isByWord } = character;
    // An accent that is a token by itself has no width, and belongs to the letter before it.
    if (open && !box.width) {
      open.characters.push(character);
      continue;
    }
    const isRightToLeft = runsRightToLeft(character, characters[place - 1], characters[place + 1]);
    if (open && (open.isRightToLeft !== isRightToLeft || !touches(open, box))) open = null;
    if (!text.trim() && (isByWord || !open)) {
      open = null;
      continue;
    }
    if (!open) {
      open = { characters: [], left: box.left, right: box.right, isRightToLeft };
      phrases.push(open);
    }
    open.characters.push(character);
    [open.left, open.right] = [Math.min(open.left, box.left), Math.max(open.right, box.right)];
  }
  return phrases;
}

/**
 * Punctuation has no direction of its own, so its place among its neighbours tells which it was given.
 * @param {Character} character
 * @param {Character | undefined} before
 * @param {Character | undefined} after
 */
function runsRightToLeft({ text, box }, before, after) {
  if (/^\p{N}/u.test(text)) return false;
  if (/^[\p{L}\p{M}]/u.test(text)) return RIGHT_TO_LEFT.test(text);
  if (before && sharesLine(before.box, box)) return before.box.left > box.left;
  return !!after && sharesLine(after.box, box) && after.box.left < box.left;
}

/** @param {Phrase} phrase @param {DOMRect} box */
function touches({ characters, left, right }, box) {
  return sharesLine(characters[0].box, box) && box.left < right + TOUCHING && box.right > left - TOUCHING;
}

/** @param {DOMRect} one @param {DOMRect} other */
function sharesLine(one, other) {
  return Math.abs(one.top + one.bottom - other.top - other.bottom) < Math.max(one.height, other.height);
}
