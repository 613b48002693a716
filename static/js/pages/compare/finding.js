/**
 * The part of the headline that may need the worker: how A's token fares under B where the texts part,
 * and after an ablation, the logit difference of the token under study.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Compared } from "heatmap/pages/compare/pairs.js"
 */
import { createSlot } from "heatmap/components/slot.js";
import { find, html } from "heatmap/lib/dom.js";
import { chance, signed } from "heatmap/lib/numbers.js";
import { positionName, quoted } from "heatmap/lib/tokens.js";
import { hasParted, readUnder, storedAt } from "heatmap/pages/compare/under-b.js";

/**
 * @param {Compared} compared
 * @param {number | null} mostChanged A step of A.
 */
export function startFinding(compared, mostChanged) {
  const { traces, comparison, selection } = compared;
  const { a, b } = traces;
  const keys = new Set(a.info?.ablate.map((part) => JSON.stringify(part)));
  const added = b.info?.ablate.filter((part) => !keys.has(JSON.stringify(part))) ?? [];
  const isAblation = added.length > 0 || keys.size !== b.info?.ablate.length;
  if (comparison.mode !== "token_id" || (!isAblation && comparison.first_divergence === null)) return;

  // A part that is off from one prediction on was switched off to study that prediction.
  const from = Math.min(...added.map((part) => part.from_position ?? 0));
  const step = from > 0 && from < Infinity ? from + 1 - b.prompt_length : null;
  const usual = a.prompt_length + (step ?? comparison.first_divergence ?? mostChanged ?? 0);
  const index = selection.index("studied", a.tokens.length) ?? usual;
  if (index < 1 || index >= a.tokens.length) return;

  /** What Why this token weighed it against; else the token that B has in its place, or A's runner-up. */
  async function rivalOf() {
    const own = a.tokens[index].token_id;
    const isWhereTheyPart = hasParted(compared, index) && !hasParted(compared, index - 1);
    const others = [
      selection.index("versus", a.info?.shape?.vocab_size ?? 0),
      isWhereTheyPart ? b.tokens[index - a.prompt_length + b.prompt_length]?.token_id : null,
      ...(await storedAt(compared, "a", index)).map(({ token_id }) => token_id),
    ];
    return others.find((id) => id != null && id !== own);
  }

  /** @param {Waiting} waiting */
  async function sentence(waiting) {
    const asked = { index, rival: isAblation ? await rivalOf() : null };
    const [inA, inB] = await Promise.all([
      readUnder(compared, "a", asked, waiting),
      readUnder(compared, "b", asked, waiting),
    ]);
    const fate =
      `At ${positionName(a, index)}, A’s ${quoted(inA[0])} goes from ` +
      `${chance(inA[0].logprob)} to ${chance(inB[0].logprob)} under B.`;
    if (!inA[1]) return fate;
    const [before, after] = [inA, inB].map(([own, rival]) =>
      own.logprob === null || rival.logprob === null ? null : own.logprob - rival.logprob,
    );
    return `${fate} Its logit difference over ${quoted(inA[1])} goes from ${signed(before, 2)} to ${signed(after, 2)}.`;
  }

  const slot = createSlot();
  find("#verdict").after(slot.element);
  slot.load(async (waiting) => html("p", { class: "lead", id: "finding" }, await sentence(waiting)));
}
