/**
 * The lines of a prompt, from which a reader chooses the stretch that Sources tests.
 *
 * @import { Token, Trace } from "heatmap/lib/types.js"
 * @typedef {{ start: number, end: number, text: string }} Line
 */

export const SEVERAL_SENTENCES = /[.!?…]\s+\S|[。！？]./;

/**
 * Those of its messages, without what the chat template built in.
 * @param {Trace} trace
 * @param {Token[]} [tokens] In place of the trace's, which may be only a window.
 * @returns {Line[]}
 */
export function promptLines({ info, prompt_length, ...trace }, tokens = trace.tokens) {
  const turns = info?.turns?.length ? info.turns : [{ start: 0, end: prompt_length, message: 0 }];
  /** @type {Line[]} */
  const lines = [];
  for (const { start, end } of turns.filter(({ message }) => message !== null)) {
    for (let index = start; index < Math.min(end, tokens.length); index++) {
      if (index === start || tokens[index - 1].text.includes("\n"))
        lines.push({ start: index, end, text: "" });
      const line = lines[lines.length - 1];
      [line.end, line.text] = [index + 1, line.text + (tokens[index].special ? "" : tokens[index].text)];
    }
  }
  return lines.filter(({ text }) => text.trim());
}

/**
 * Whether the prompt holds anything besides its question.
 * @param {Trace} trace
 */
export function hasSeveralParts(trace) {
  const lines = promptLines(trace);
  return !!trace.window || lines.length > 1 || lines.some(({ text }) => SEVERAL_SENTENCES.test(text));
}
