/**
 * The pinned tokens' numbers, and the box that pins another. The inspector and Compare each have one.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Place } from "heatmap/lib/tokenizer.js"
 * @import { Piece, Trace } from "heatmap/lib/types.js"
 * @typedef {{ pin: Piece & { token_id: number }, cells: (Child | Child[])[] }} PinRow
 */
import { chip } from "heatmap/components/controls.js";
import { createSlot } from "heatmap/components/slot.js";
import { table } from "heatmap/components/table.js";
import { createTokenBox, singleToken } from "heatmap/components/token-box.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { canPin, pinnedIds, setPinned } from "heatmap/lib/pins.js";
import { label } from "heatmap/lib/tokens.js";

/**
 * @param {object} options
 * @param {Trace} options.trace The one whose vocabulary the ids are from.
 * @param {Selection} options.selection
 * @param {Place} options.place
 * @param {string[]} options.heads Of the columns after the token's.
 * @param {(ids: number[], waiting: Waiting) => Promise<() => PinRow[]>} options.read
 *   Fetches the numbers at every position. What it returns gives the rows for the selected one.
 */
export function createPinPanel({ trace, selection, place, heads, read }) {
  const slot = createSlot();
  const numbers = html("div");
  const box = createTokenBox({
    name: "Token to pin",
    placeholder: "Pin any token, such as ␣no",
    action: "Pin",
    place,
    onUse: async (text) => setPinned(selection, trace, (await singleToken(place, text)).token_id, true),
  });
  /** @type {() => PinRow[]} */
  let rows = () => [];
  let loaded = "";

  async function update() {
    const ids = pinnedIds(selection, trace);
    element.hidden = !canPin(trace);
    box.update();
    if (ids.join() === loaded) return draw();
    loaded = ids.join();
    if (!ids.length) return slot.show(null);
    await slot.load(async (waiting) => {
      const found = await read(ids, waiting);
      waiting.signal.throwIfAborted();
      rows = found;
      draw();
      return numbers;
    });
    // A new row pushes the box down, and may itself lie past the inspector's foot.
    if (element.contains(document.activeElement)) element.scrollIntoView({ block: "nearest" });
  }

  function draw() {
    if (!loaded) return;
    const body = rows().map(({ pin, cells }) => [[unpinButton(pin), chip(pin)], ...cells]);
    setChildren(numbers, table(["Pinned", ...heads], body));
  }

  /** @param {PinRow["pin"]} pin */
  function unpinButton(pin) {
    const onclick = () => {
      setPinned(selection, trace, pin.token_id, false);
      // Its button, since a focused field would bring up a phone's keyboard.
      find("button", box.element).focus({ preventScroll: true });
    };
    return html(
      "button",
      { type: "button", class: "unpin", "aria-label": `Unpin ${label(pin)}`, onclick },
      "×",
    );
  }

  // In sight only while there is no table, as when no worker is running.
  const onclick = () => selection.set({ pin: null });
  const unpinAll = html("button", { type: "button", class: "link unpin-all", onclick }, "Unpin all");
  const element = html("div", { class: "pins" }, slot.element, unpinAll, box.element);
  return { element, update };
}
