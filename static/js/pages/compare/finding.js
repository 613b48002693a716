/**
 * The parts of the headline that may need the worker: how A's token fares under B once the texts have
 * parted, and how the token under study stands against its rival.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Compared, Page } from "heatmap/pages/compare/pairs.js"
 * @import { Ranked } from "heatmap/pages/compare/under-b.js"
 */
import { createSlot } from "heatmap/components/slot.js";
import { find, html } from "heatmap/lib/dom.js";
import { chance, signed, times } from "heatmap/lib/numbers.js";
import { positionName, quoted } from "heatmap/lib/tokens.js";
import { hasParted, placeInB, readUnder, storedAt } from "heatmap/pages/compare/under-b.js";

// In nats, as in `inference/compare/changes.py`.
const NOTICEABLE = 0.005;

/**
 * @param {Compared} compared
 * @param {Page} page
 */
export function startFinding(compared, { studied, asks_studied, are_alike, most_changed }) {
  const { traces, comparison, selection } = compared;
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
  async function sentences(waiting) {
    const asked = { index, rival: hasRival ? await rivalOf() : null };
    const [inA, inB] = await Promise.all([
      readUnder(compared, "a", asked, waiting),
      readUnder(compared, "b", asked, waiting),
    ]);
    const given = hasParted(compared, index - 1) ? "Given A’s text up to there, " : "";
    const own = `${given}${quoted(inA[0])} at ${positionName(a, index)} ${fate(inA[0], inB[0])}.`;
    if (asks_studied) find("#main-finding").textContent = own;
    return [tellsFate && own, inA[1] && standing(inA, inB)].filter(Boolean).join(" ");
  }

  const slot = createSlot();
  find("#verdict").after(slot.element);
  slot.load(async (waiting) => {
    const text = await sentences(waiting);
    slot.element.hidden = !text;
    return html("p", { id: "finding" }, text);
  });
}

/**
 * As `_change` in `traces/compare/findings.py`.
 * @param {Ranked} inA
 * @param {Ranked} inB
 */
function fate({ logprob: a }, { logprob: b }) {
  if (a === null || b === null) return `has ${chance(a)} in A, and ${chance(b)} in B`;
  if (Math.abs(b - a) < NOTICEABLE) return `is as likely in B as in A, at ${chance(a)}`;
  const [verb, side] = b > a ? ["rises", "B"] : ["falls", "A"];
  return `${verb} from ${chance(a)} in A to ${chance(b)} in B, so it is ${times(b - a)} as likely in ${side}`;
}

/**
 * A token against its rival, on each side.
 * @param {Ranked[]} inA The token, then the rival.
 * @param {Ranked[]} inB
 */
function standing(inA, inB) {
  const names = inA.map((token) => quoted(token));
  const leads = [inA, inB].flatMap(([own, rival]) =>
    own.logprob === null || rival.logprob === null ? [] : [own.logprob - rival.logprob],
  );
  if (leads.length < 2) return "";
  const [a, b] = leads.map((lead) => {
    const [first, second] = lead < 0 ? names.toReversed() : names;
    return `${first} is ${Math.abs(lead) < NOTICEABLE ? "" : `${times(lead)} `}as likely as ${second}`;
  });
  const logits = `goes from ${signed(leads[0], 2)} to ${signed(leads[1], 2)}`;
  return `In A, ${a}. In B, ${b}. The logit difference ${logits}.`;
}
