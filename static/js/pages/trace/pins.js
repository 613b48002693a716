/**
 * The pinned tokens in the inspector. A link to a comparison takes them along.
 *
 * @import { Pin } from "heatmap/lib/pins.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Trace } from "heatmap/lib/types.js"
 */
import { createPinPanel } from "heatmap/components/pin-panel.js";
import { decimal, exactChance, NO_VALUE, whole } from "heatmap/lib/numbers.js";
import { withPins } from "heatmap/lib/pins.js";
import { placeIn } from "heatmap/lib/tokenizer.js";

/** @param {Pick<ViewContext, "selection" | "source" | "token"> & { trace: Trace }} page */
export function createPins({ trace, selection, source, token }) {
  document.addEventListener("click", ({ target }) => {
    const link = target instanceof Element ? target.closest("a") : null;
    if (link?.pathname === "/compare/" && link.search) link.href = withPins(link.href);
  });
  return createPinPanel({
    trace,
    selection,
    place: placeIn(trace, token),
    heads: ["Model", "Log-prob", "Rank"],
    async read(ids, waiting) {
      /** @type {{ pins: Pin[] }} */
      const { pins } = await source.ask("pins", { token_ids: ids.join() }, waiting);
      return () => pins.map((pin) => ({ pin, cells: numbersAt(pin, token() - 1) }));
    },
  });
}

/**
 * @param {Pin} pin
 * @param {number} entry
 */
function numbersAt({ logprobs, ranks }, entry) {
  if (entry < 0) return [NO_VALUE, NO_VALUE, NO_VALUE];
  return [exactChance(logprobs[entry]), decimal(logprobs[entry], 4), whole(ranks[entry])];
}
