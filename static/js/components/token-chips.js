/** @import { Token } from "heatmap/lib/types.js" */
import { chip } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { runsOf } from "heatmap/lib/tokens.js";

const RUNS_SHOWN = 120;

/**
 * A text as its tokens, or the end of a long one.
 * @param {Token[]} tokens
 */
export function tokenChips(tokens) {
  const runs = runsOf(tokens);
  const chips = runs.slice(-RUNS_SHOWN).map(({ first, last, text }) => {
    const piece = chip({ token: text });
    if (last > first) piece.append(html("sup", {}, `×${last - first + 1}`));
    return piece;
  });
  return html("p", { class: "chips" }, runs.length > RUNS_SHOWN && "…", chips);
}
