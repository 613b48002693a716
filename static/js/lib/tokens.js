/**
 * How tokens are spelled. `traces/render/text.py` does the same for pages with no JavaScript.
 *
 * @import { Distribution, Piece, Token, Trace } from "heatmap/lib/types.js"
 * @typedef {{ first: number, last: number, text: string }} Run Tokens `first` to `last`, drawn as one.
 */
import { ABSENT } from "heatmap/lib/window.js";

/** @type {Record<string, string>} */
const WHITESPACE = { " ": "␣", "\n": "↵", "\t": "⇥" };
const REPLACEMENT = "\uFFFD";
const CONTROLS = /[^\P{Cc}\n\t]/gu;
const INVISIBLES = /[\p{Cf}\p{Zl}\p{Zp}\p{Zs}]/gu;
const WIDE = /[\p{Extended_Pictographic}\u1100-\u115F\u2E80-\uD7A3\uFF00-\uFF60]/u;

/**
 * A token by itself: whitespace made visible, and bytes in place of a broken character.
 * @param {Piece} piece
 */
export function label(piece) {
  if (piece.bytes && piece.token.includes(REPLACEMENT)) return bytesLabel(piece.bytes);
  const marked = piece.token.replace(/[ \n\t]/g, (space) => WHITESPACE[space]);
  return printable(marked).replace(INVISIBLES, codePoint) || "∅";
}

/**
 * Typed text, with the marks that `label` gives whitespace turned back into it.
 * @param {string} text
 */
export function unmarked(text) {
  return Object.entries(WHITESPACE).reduce((plain, [space, mark]) => plain.replaceAll(mark, space), text);
}

/**
 * A token's label for use in a sentence.
 * @param {Piece} piece
 */
export function quoted(piece) {
  return `“${label(piece)}”`;
}

/**
 * The start of a text, on one line and in quotes.
 * @param {string} text
 * @param {number} [columns]
 */
export function excerpt(text, columns = 44) {
  return `“${fit(printable(text.trim() || text).replace(/\n/g, "↵"), columns)}”`;
}

/** @param {string} hex */
export function spacedBytes(hex) {
  return hex.replace(/..(?!$)/g, "$& ");
}

/**
 * @param {Distribution} distribution
 * @param {number} place
 * @returns {Piece}
 */
export function candidateAt(distribution, place) {
  return { token: distribution.tokens[place], bytes: distribution.bytes?.[place] };
}

/**
 * Where a token is among candidates, or -1. Files from other tools may have no ids to go by.
 * @param {Token} token
 * @param {Distribution} distribution
 */
export function placeOf(token, distribution) {
  if (token.token_id !== null && distribution.token_ids[0] != null) {
    return distribution.token_ids.indexOf(token.token_id);
  }
  return distribution.tokens.findIndex(
    (text, place) => text === token.token && (distribution.bytes?.[place] ?? token.bytes) === token.bytes,
  );
}

/**
 * "step 3", or "prompt token 3".
 * @param {Trace} trace
 * @param {number} index
 */
export function positionName(trace, index) {
  return index < trace.prompt_length ? `prompt token ${index}` : `step ${index - trace.prompt_length}`;
}

/**
 * The running text. Tokens with no text yet are drawn with the token that completes their character.
 * @param {Token[]} tokens
 * @returns {Run[]}
 */
export function runsOf(tokens) {
  /** @type {Run[]} */
  const runs = [];
  let first = 0;
  tokens.forEach((token, last) => {
    const next = tokens[last + 1];
    if (!token.text && !token.special && next && next !== ABSENT && !next.special && token !== ABSENT) return;
    if (token !== ABSENT) runs.push({ first, last, text: runText(tokens.slice(first, last + 1)) });
    first = last + 1;
  });
  return runs;
}

/**
 * Cut a label to the width of `columns` monospaced characters.
 * @param {string} text
 * @param {number} columns
 */
export function fit(text, columns) {
  const characters = [...text];
  let used = 0;
  const end = characters.findIndex((character) => {
    used += WIDE.test(character) ? 2 : 1;
    return used > columns;
  });
  return end < 0 ? text : `${characters.slice(0, Math.max(1, end - 1)).join("")}…`;
}

/** @param {Token[]} parts */
function runText(parts) {
  const last = parts[parts.length - 1];
  const text = last.special ? last.token : last.text;
  const bytes = parts.map((part) => part.bytes ?? "").join("");
  if (bytes && (!text || text.includes(REPLACEMENT))) return spellBytes(bytes);
  return printable(text) || "∅";
}

/** @param {string} hex */
function bytesLabel(hex) {
  return hex.replace(
    /^((?:20)*)(.*)$/,
    (_, spaces, rest) => "␣".repeat(spaces.length / 2) + spellBytes(rest),
  );
}

/** @param {string} hex */
function spellBytes(hex) {
  return `⟨${spacedBytes(hex)}⟩`;
}

/**
 * Text with its control characters made visible.
 * @param {string} text
 */
export function printable(text) {
  return text.replaceAll(REPLACEMENT, "⟨?⟩").replace(CONTROLS, (control) => {
    const code = control.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : codePoint(control);
  });
}

/** @param {string} character */
function codePoint(character) {
  return `⟨U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`;
}
