/**
 * The first cases as each variant's model will read them, and the tokens of the labels.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { Table } from "heatmap/pages/study-form/cases.js"
 * @import { Definition } from "heatmap/pages/study-form/draft.js"
 *
 * @typedef {object} Filled One variant on one case.
 * @property {string} name
 * @property {string} text
 * @property {Token[] | null} tokens Null for a model behind a server.
 * @property {number} count
 * @property {Record<string, Token[][]>} labels The tokens of each spelling.
 * @property {string[]} warnings
 */
import { segmented } from "heatmap/components/controls.js";
import { placeholder } from "heatmap/components/slot.js";
import { tokenChips } from "heatmap/components/token-chips.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { messageOf, pause, send } from "heatmap/lib/http.js";
import { counted, range } from "heatmap/lib/numbers.js";
import { printable } from "heatmap/lib/tokens.js";

const TYPING_PAUSE_MS = 250;

/**
 * @param {() => Table | null} table
 * @param {() => Definition} definition
 */
export function startPreview(table, definition) {
  const [holder, chooser] = [find("#preview"), find("#preview-case")];
  let asking = new AbortController();
  let [chosen, offered, shown] = [0, 0, ""];

  /** @param {number} count */
  function offer(count) {
    if (count === offered) return;
    [offered, chosen] = [count, 0];
    const options = range(0, count).map(
      (index) => /** @type {[number, string]} */ ([index, `Case ${index + 1}`]),
    );
    const control = segmented("The case to preview", options, (value) => {
      chosen = Number(value);
      control.set(chosen);
      update(0);
    });
    control.set(chosen);
    setChildren(chooser, count > 1 && control.element);
  }

  /** @param {AbortSignal} signal */
  async function content(signal) {
    const read = table();
    offer(read?.first.length ?? 0);
    if (!read) return placeholder("Add cases and write a prompt, and the first cases show here as tokens.");
    const study = definition();
    if (study.variants.every(({ prompt, messages }) => !prompt && !messages)) {
      return placeholder("Write a prompt, and the first cases show here as tokens.");
    }
    const body = { ...study, columns: read.columns, cells: read.first[chosen], place: read.places[chosen] };
    /** @type {{ variants: Filled[], expected: string | null, faults: string[] }} */
    const { variants, expected, faults } = await send("POST", "/studies/new/preview/", body, signal);
    return [...faults.map(fault), ...variants.map((variant) => drawVariant(variant, expected))];
  }

  async function update(delay = TYPING_PAUSE_MS) {
    asking.abort();
    asking = new AbortController();
    const { signal } = asking;
    await pause(delay);
    if (signal.aborted) return;
    const drawn = await content(signal).catch((error) => !signal.aborted && fault(messageOf(error)));
    const fresh = html("div", {}, drawn);
    // A screen reader would read the same warnings again.
    if (signal.aborted || fresh.innerHTML === shown) return;
    shown = fresh.innerHTML;
    setChildren(holder, [...fresh.children]);
  }

  return { update };
}

/** @param {string} message */
function fault(message) {
  return html("p", { class: "notice is-error", role: "status" }, message);
}

/**
 * @param {Filled} filled
 * @param {string | null} expected
 */
function drawVariant({ name, text, tokens, count, labels, warnings }, expected) {
  const spelled = Object.entries(labels).flatMap(([label, spellings]) => [
    html(
      "dt",
      {},
      html("bdi", {}, printable(label)),
      label === expected && html("span", { class: "badge is-info" }, "right"),
    ),
    html("dd", {}, spellings.map(tokenChips)),
  ]);
  return html(
    "div",
    { class: "filled stack is-tight" },
    html(
      "div",
      { class: "row is-spread" },
      html("h3", { dir: "auto" }, printable(name)),
      tokens && html("span", { class: "hint" }, counted(count, "token")),
    ),
    tokens ? tokenChips(tokens) : html("pre", { dir: "auto" }, printable(text)),
    spelled.length > 0 && html("dl", { class: "spelled" }, spelled),
    warnings.map((warning) => html("p", { class: "notice is-warning", role: "status" }, warning)),
  );
}
