/**
 * A trace's prompt in a few lines, for a figure.
 *
 * @import { Trace } from "heatmap/lib/types.js"
 */

import { ABSENT } from "heatmap/lib/window.js";
import { capitalised } from "heatmap/lib/wording.js";

const MOST_CHARACTERS = 360;
const MOST_MESSAGES = 4;

/**
 * The last messages of a conversation, or else the prompt. A text that was scored with none stands for it.
 * @param {Trace} trace
 * @returns {[label: string, text: string][]}
 */
export function promptLines({ tokens, prompt_length, blocks, info }) {
  /** @param {number} start @param {number} end */
  const spelled = (start, end) => textOf(tokens.slice(start, end));
  const isLoaded = !tokens.slice(0, prompt_length).includes(ABSENT);
  /** @type {[string, string][]} */
  const messages = blocks.flatMap(({ start, role, is_folded }, place) => {
    const text = spelled(start, Math.min(blocks[place + 1]?.start ?? Infinity, prompt_length)).trim();
    return role && text && !is_folded ? [[capitalised(role), shortened(text)]] : [];
  });
  if (isLoaded && messages.length > MOST_MESSAGES)
    return [["…", `${messages.length - MOST_MESSAGES} more before these`], ...messages.slice(-MOST_MESSAGES)];
  if (isLoaded && messages.length) return messages;
  const prompt = (isLoaded && spelled(0, prompt_length)) || info?.prompt;
  return [
    prompt ? ["Prompt", shortened(prompt)] : ["Text", shortened(spelled(prompt_length, tokens.length))],
  ];
}

/**
 * The prompt, and then the steps, since a later token depends on those too.
 * @param {Trace} trace
 * @returns {[label: string, text: string][]}
 */
export function textLines(trace) {
  const [lines, steps] = [promptLines(trace), trace.tokens.slice(trace.prompt_length)];
  const text = trace.window ? "" : textOf(steps).trim();
  if (!text || lines[0][0] === "Text") return lines;
  const params = trace.info?.params;
  return [
    ...lines,
    [params?.continuation || params?.continuation_token_ids ? "Scored" : "Output", shortened(text)],
  ];
}

/** @param {Trace["tokens"]} tokens */
function textOf(tokens) {
  return tokens.map((token) => (token.special || token === ABSENT ? "" : token.text)).join("");
}

/** @param {string} text */
function shortened(text) {
  const characters = [...text.replaceAll("\n", " ↵ ")];
  if (characters.length <= MOST_CHARACTERS) return characters.join("");
  const kept = MOST_CHARACTERS / 2;
  return `${characters.slice(0, kept).join("")} […] ${characters.slice(-kept).join("")}`;
}
