/**
 * A hundred draws from the sampler, counted by token.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Sampled } from "heatmap/lib/sampling.js"
 * @import { Piece } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 */
import { chip } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { range } from "heatmap/lib/numbers.js";
import { tokensById } from "heatmap/lib/tokenizer.js";

export const DRAWS = 100;

/**
 * @param {ViewContext} context
 * @param {Piece[]} leaders
 * @param {Sampled} sampled
 * @param {Waiting} waiting
 */
export async function drawMany({ trace, source, token }, leaders, sampled, waiting) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (const place of range(0, DRAWS).map(sampled.draw)) counts.set(place, (counts.get(place) ?? 0) + 1);
  const places = [...counts.keys()].sort((a, b) => Number(counts.get(b)) - Number(counts.get(a)) || a - b);

  // Every token's id is several times the size of the logits, so it is fetched only when a draw needs it.
  const unnamed = places.filter((place) => place >= leaders.length);
  /** @type {Piece[]} */
  let others = [];
  if (unnamed.length) {
    const { token_ids } = await source.ask("logits", { token: token(), with_ids: true }, waiting);
    others = await tokensById(
      trace,
      unnamed.map((place) => token_ids[place]),
    );
  }

  const items = places.map((place) => {
    const count = Number(counts.get(place));
    const piece = leaders[place] ?? others[unnamed.indexOf(place)];
    return html(
      "li",
      { "data-count": count },
      chip(piece, count > 1 ? "tone-2" : ""),
      count > 1 && html("b", {}, `×${count}`),
    );
  });
  const variety = places.length === 1 ? "the same token every time" : `${places.length} different tokens`;
  return [
    html("p", { class: "draws-summary", role: "status" }, `${DRAWS} draws gave ${variety}`),
    html("ul", { class: "draws" }, items),
  ];
}
