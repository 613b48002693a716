/**
 * The parts of the headline that may need the worker: how A's token fares under B once the texts have
 * parted, and how the token under study stands against its rival.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Compared, Page } from "heatmap/pages/compare/pairs.js"
 * @import { Ranked } from "heatmap/pages/compare/under-b.js"
 */

import { about } from "heatmap/components/controls.js";
import { createSlot } from "heatmap/components/slot.js";
import { find, html } from "heatmap/lib/dom.js";
import { signed, times } from "heatmap/lib/numbers.js";
import { label, positionName } from "heatmap/lib/tokens.js";
import { ABSENT } from "heatmap/lib/window.js";
import { capitalised } from "heatmap/lib/wording.js";
import { bareLabel, fate, NOTICEABLE, quotedWord, withinWord } from "heatmap/pages/compare/sentences.js";
import { hasParted, placeInB, readUnder, storedAt } from "heatmap/pages/compare/under-b.js";

/**
 * @param {Compared} compared
 * @param {Page} page
 */
export function startFinding(compared, { studied, asks_studied, are_alike, most_changed }) {
  const { traces, names, comparison, selection } = compared;
  const { a, b } = traces;
  // With one model and one prompt, a token of A has the same probability under B.
  if (comparison.mode !== "token_id" || are_alike) return;
  const keys = new Set(a.info?.ablate.map((part) => JSON.stringify(part)));
  const added = b.info?.ablate.filter((part) => !keys.has(JSON.stringify(part))) ?? [];
  const isAblation = added.length > 0 || keys.size !== b.info?.ablate.length;
  const versus = selection.index("versus", a.info?.shape?.vocab_size ?? 0);
  const hasRival = isAblation || versus !== null;

  // A part that is off from one prediction on was switched off to study that prediction.
  const from = Math.min(...added.map((part) => part.from_position ?? 0));
  const step = from > 0 && from < Infinity ? from + 1 - b.prompt_length : null;
  const usual = step ?? comparison.first_divergence ?? most_changed ?? comparison.first_step_a;
  const index = studied ?? a.prompt_length + usual;
  if (index < 1 || index >= a.tokens.length || placeInB(compared, index) < 1) return;
  const isTold = studied !== null || index - a.prompt_length === most_changed;
  const tellsFate = !isTold && (isAblation || hasParted(compared, index));
  if (!asks_studied && !tellsFate && !hasRival) return;

  /** What Why this token weighed it against; else the token that B has in its place, or A's runner-up. */
  async function rivalOf() {
    const own = a.tokens[index].token_id;
    const isWhereTheyPart = hasParted(compared, index) && !hasParted(compared, index - 1);
    const others = [
      versus,
      isWhereTheyPart ? b.tokens[placeInB(compared, index)]?.token_id : null,
      ...(await storedAt(compared, "a", index)).map(({ token_id }) => token_id),
    ];
    return others.find((id) => id != null && id !== own);
  }

  /** @param {Waiting} waiting */
  async function findings(waiting) {
    const asked = { index, rival: hasRival ? await rivalOf() : null };
    const [inA, inB] = await Promise.all([
      readUnder(compared, "a", asked, waiting),
      readUnder(compared, "b", asked, waiting),
    ]);
    const given = hasParted(compared, index - 1) ? "After A’s text up to there, " : "";
    const word = a.tokens[index] === ABSENT ? `“${bareLabel(inA[0])}”` : quotedWord(withinWord(a, index));
    const own = capitalised(
      `${given}${word} at ${positionName(a, index)} ${fate(names, inA[0].logprob, inB[0].logprob)}.`,
    );
    if (asks_studied) find("#main-finding").textContent = own;
    return [tellsFate && html("p", {}, own), inA[1] && standing(names, inA, inB)].filter((part) => !!part);
  }

  const slot = createSlot();
  find("#verdict").after(slot.element);
  slot.load(async (waiting) => {
    const parts = await findings(waiting);
    slot.element.hidden = !parts.length;
    return html("div", { id: "finding", class: "stack is-tight" }, parts);
  });
}

/**
 * A token against its rival, on each side.
 * @param {Compared["names"]} names
 * @param {Ranked[]} inA The token, then the rival.
 * @param {Ranked[]} inB
 */
function standing(names, inA, inB) {
  const spell = bareLabel(inA[0]) === bareLabel(inA[1]) ? label : bareLabel;
  const words = inA.map((token) => `“${spell(token)}”`);
  const leads = [inA, inB].flatMap(([own, rival]) =>
    own.logprob === null || rival.logprob === null ? [] : [own.logprob - rival.logprob],
  );
  if (leads.length < 2) return null;
  const [a, b] = leads.map((lead) => {
    const [first, second] = lead < 0 ? words.toReversed() : words;
    return `${first} is ${Math.abs(lead) < NOTICEABLE ? "" : `${times(lead)} `}as likely as ${second}`;
  });
  return about(
    `${capitalised(names.a.where)}, ${a}. ${capitalised(names.b.where)}, ${b}.`,
    `The logit difference between ${words.join(" and ")} goes from ${signed(leads[0], 2)} to ` +
      `${signed(leads[1], 2)}. It is the natural logarithm of how many times as likely the first is as the second.`,
  );
}
