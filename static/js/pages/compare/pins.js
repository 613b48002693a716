/**
 * The pinned tokens on both sides of a comparison, each side after its own text.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Pin } from "heatmap/lib/pins.js"
 * @import { Compared, Letter } from "heatmap/pages/compare/pairs.js"
 */
import { createPinPanel } from "heatmap/components/pin-panel.js";
import { titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { exactChance, NO_VALUE, whole } from "heatmap/lib/numbers.js";
import { canPin } from "heatmap/lib/pins.js";
import { placeIn } from "heatmap/lib/tokenizer.js";
import { LETTERS } from "heatmap/pages/compare/pairs.js";
import { factor } from "heatmap/pages/compare/sentences.js";

/**
 * The sides whose model can be run. The ids in the URL are those of the first, which `pins_of` names.
 * @param {Compared} compared
 */
export function pinSides({ traces, selection }) {
  const letters = selection.text("pins_of") === traces.b.id ? LETTERS.toReversed() : LETTERS;
  return letters.filter((letter) => canPin(traces[letter]));
}

/** @param {Compared} compared */
export function createPins(compared) {
  const { traces, sources, selection, selected } = compared;
  const [owner, other] = pinSides(compared);
  if (!owner) return null;

  /** @param {Letter} letter @param {number[]} ids @param {Waiting} waiting @returns {Promise<Pin[]>} */
  const read = async (letter, ids, waiting) =>
    ids.length ? (await sources[letter].ask("pins", { token_ids: ids.join() }, waiting)).pins : [];

  /** The same token's id on the other side, or null if its tokenizer has no such token. @param {Pin} pin */
  async function idInOther({ token_id, token, bytes }) {
    const [ours, theirs] = [traces[owner], traces[other]];
    if (ours.info?.tokenizer_fingerprint === theirs.info?.tokenizer_fingerprint) return token_id;
    const tokens = bytes ? [] : await placeIn(theirs, () => theirs.tokens.length).split(token);
    return tokens.length === 1 ? tokens[0].token_id : null;
  }

  const panel = createPinPanel({
    trace: traces[owner],
    selection,
    place: placeIn(traces[owner], () => selected()[owner] ?? traces[owner].tokens.length),
    heads: ["In A", "In B", "Change"],
    async read(ids, waiting) {
      const pins = await read(owner, ids, waiting);
      const otherIds = other ? await Promise.all(pins.map(idInOther)) : [];
      const known = otherIds.filter((id) => id !== null);
      const theirs = await read(other, known, waiting);
      return () =>
        pins.map((pin, order) => {
          const twin = other ? theirs.find(({ token_id }) => token_id === otherIds[order]) : null;
          const [a, b] = LETTERS.map((letter) =>
            readingOf(letter === owner ? pin : twin, selected()[letter]),
          );
          const change = a.logprob === null || b.logprob === null ? NO_VALUE : factor(b.logprob - a.logprob);
          return { pin, cells: [a.cell, b.cell, change] };
        });
    },
  });
  const note = "How likely each pinned token is here, after each side’s own text.";
  selection.subscribe(
    (changed) => ["token", "token_b", "pin"].some((key) => changed.has(key)) && panel.update(),
  );
  panel.update();
  return titled("Pinned tokens", panel.element, html("p", { class: "hint" }, note));
}

/**
 * @param {Pin | null | undefined} pin Null if the side's model cannot be run, and undefined if it lacks the token.
 * @param {number | null} index
 */
function readingOf(pin, index) {
  if (!pin) return { logprob: null, cell: pin === null ? "needs its model" : "not one token" };
  if (!index) return { logprob: null, cell: NO_VALUE };
  const logprob = pin.logprobs[index - 1];
  const rank = html("div", { class: "hint" }, `rank ${whole(pin.ranks[index - 1])}`);
  return { logprob, cell: [exactChance(logprob), rank] };
}
