/**
 * Finding the passages of a text that are set apart: a model's reasoning, and JSON or code.
 *
 * @import { Block, Token, Trace } from "heatmap/lib/types.js"
 */
import { ABSENT } from "heatmap/lib/window.js";

export const REASONING = "reasoning";
const OPENS_REASONING = /^\s*(<think(ing)?>|\[THINK\])/;
const ENDS_IN_OPENING = /(<think(ing)?>|\[THINK\])\s*$/;
const CLOSES_REASONING = /(<\/think(ing)?>|\[\/THINK\])\s*/;
// More tokens than any tokenizer takes for an opening marker and the space after it.
const MARKER_TOKENS = 12;
const FENCE = /```[\s\S]*?(```|$)/g;
const JSON_START = /\{\s*"|\[\s*[{"]/g;
const ANSWERS_IN_JSON = /[{[]\s*"|^[ \t]*\[\s*(?:[-\d[]|true|false|null)/m;
const JSON_MARKS = /"(\\.|[^"\\\n])*"?|[{}[\]]/g;
const PROGRAM_START =
  /^\s*(def \w+\(|class \w+[(:]|function \w*\(|import [\w.]+( as \w+)?\n|from [\w.]+ import |#include ?[<"]|#!\/)/;

/**
 * The blocks to draw: the trace's own, with each reply's reasoning in a block of its own.
 * @param {Trace} trace
 * @param {string | null} replyRole The role of the steps, where the prompt is shown without tokens.
 * @returns {Block[]}
 */
export function withReasoning({ blocks, tokens, prompt_length, info }, replyRole) {
  /** @type {(start: number, role: string) => Block} */
  const block = (start, role) => ({ start, role, is_folded: false });
  const plain = [...(prompt_length ? [block(0, "prompt")] : []), block(prompt_length, replyRole ?? "output")];
  const whole = blocks.length ? blocks : plain;
  const split = whole.flatMap((one, place) => {
    const [next, isLast] = [whole[place + 1]?.start ?? tokens.length, place === whole.length - 1];
    if (!isLast && one.role !== "assistant") return [one];
    const stated = isLast && info?.reasoning_steps ? prompt_length + info.reasoning_steps : null;
    const end = reasoningEnd(tokens, one.start, next) ?? stated;
    if (end === null) return [one];
    return [block(one.start, REASONING), ...(end < next ? [{ ...one, start: end }] : [])];
  });
  return blocks.length || replyRole || split.some(({ role }) => role === REASONING) ? split : [];
}

/**
 * Where the reasoning that opens a reply ends, or null if it has none. A template may have opened it.
 * @param {Token[]} tokens
 * @param {number} start
 * @param {number} end
 */
function reasoningEnd(tokens, start, end) {
  /** @type {(from: number, to: number) => string[]} */
  const spelled = (from, to) =>
    tokens.slice(Math.max(0, from), to).map((token) => (token.special ? token.token : token.text));
  const isOpened =
    OPENS_REASONING.test(spelled(start, Math.min(end, start + MARKER_TOKENS)).join("")) ||
    ENDS_IN_OPENING.test(spelled(start - MARKER_TOKENS, start).join(""));
  const isStartUnknown = start === 0 || tokens[start] === ABSENT;
  if (!isOpened && !isStartUnknown) return null;
  const pieces = spelled(start, end);
  const closing = CLOSES_REASONING.exec(pieces.join(""));
  if (!closing) return isOpened ? end : null;
  // A token that holds both the last space and the answer's first word belongs to the answer.
  let [reached, count] = [0, 0];
  const [markerEnd, spaceEnd] = [closing.index + closing[1].length, closing.index + closing[0].length];
  while (count < pieces.length && (reached < markerEnd || reached + pieces[count].length <= spaceEnd))
    reached += pieces[count++].length;
  return start + count;
}

/**
 * Which pieces of one message are JSON or code.
 * @param {string[]} pieces
 * @returns {boolean[]}
 */
export function codePieces(pieces) {
  const text = pieces.join("");
  const marks = new Uint8Array(text.length);
  if (PROGRAM_START.test(text)) marks.fill(1);
  for (const { index, 0: fenced } of text.matchAll(FENCE)) marks.fill(1, index, index + fenced.length);
  for (const { index } of text.matchAll(JSON_START))
    if (!marks[index]) marks.fill(1, index, jsonEnd(text, index));
  let reached = 0;
  return pieces.map((piece) => {
    reached += piece.length;
    return marks.subarray(reached - piece.length, reached).includes(1);
  });
}

/**
 * Whether an answer is worth asking for its fields. The site decides whether its JSON is valid.
 * @param {Trace} trace
 */
export function mayHoldJson({ info, tokens, prompt_length }) {
  if ((info?.params ?? info?.reported)?.response_format || info?.tool_calls?.length) return true;
  const answer = tokens.slice(prompt_length).map(({ text }) => text);
  return ANSWERS_IN_JSON.test(answer.join(""));
}

/**
 * Where the brackets that open at `start` close. JSON that was cut short runs to the end.
 * @param {string} text
 * @param {number} start
 */
function jsonEnd(text, start) {
  let depth = 0;
  JSON_MARKS.lastIndex = start;
  for (let mark = JSON_MARKS.exec(text); mark; mark = JSON_MARKS.exec(text)) {
    if (mark[0][0] !== '"') depth += "{[".includes(mark[0]) ? 1 : -1;
    if (!depth) return JSON_MARKS.lastIndex;
  }
  return text.length;
}
