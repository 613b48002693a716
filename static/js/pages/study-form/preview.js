/**
 * The first cases as each variant's model will read them, and the tokens of the labels.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { Table } from "heatmap/pages/study-form/cases.js"
 * @import { Definition } from "heatmap/pages/study-form/draft.js"
 *
 * @typedef {object} Filled One variant on one case.
 * @property {number} case
 * @property {number} variant
 * @property {string | null} prompt
 * @property {Record<string, string[]>} labels
 * @property {string | null} expected
 * @property {Token[] | null} prompt_tokens Null for a model behind a server.
 * @property {Record<string, Token[][]> | null} label_tokens Of each spelling.
 * @property {string | null} error
 * @property {boolean} is_abridged
 *
 * @typedef {{ rows: Filled[], warnings: string[], errors: string[], names: string[] }} Preview
 */
import { segmented } from "heatmap/components/controls.js";
import { placeholder } from "heatmap/components/slot.js";
import { tokenChips } from "heatmap/components/token-chips.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { createDebounce, messageOf, Refusal, send } from "heatmap/lib/http.js";
import { counted } from "heatmap/lib/numbers.js";
import { fit, printable } from "heatmap/lib/tokens.js";
import { PREVIEW_API } from "heatmap/pages/study-form/cases.js";
import { letterOf } from "heatmap/pages/study-form/draft.js";
import { located } from "heatmap/pages/study-form/field-errors.js";

const TYPING_PAUSE_MS = 250;

/**
 * @param {() => Table | null} table
 * @param {() => Definition} definition
 */
export function startPreview(table, definition) {
  const [holder, notices, chooser] = ["#preview", "#preview-notices", "#preview-case"].map((id) => find(id));
  const debounce = createDebounce();
  /** @type {Preview | null} */
  let preview = null;
  let [chosen, offered] = [0, 0];

  /** @param {number} count */
  function offer(count) {
    if (count === offered) return;
    [offered, chosen] = [count, 0];
    const control = segmented(
      "The case to preview",
      Array.from({ length: count }, (_, index) => [index, index ? String(index + 1) : "Case 1"]),
      (value) => {
        chosen = Number(value);
        control.set(chosen);
        draw();
      },
    );
    control.set(chosen);
    setChildren(chooser, count > 1 && control.element);
  }

  function draw() {
    const { rows = [], warnings = [], errors = [], names = [] } = preview ?? {};
    const notes = [
      ...errors.map((text) => notice("error", text)),
      ...warnings.map((text) => notice("warning", text)),
    ];
    // A screen reader would read the same ones again.
    if (notices.textContent !== [...errors, ...warnings].join("")) setChildren(notices, notes);
    const next = table() ? "Write a prompt" : "Add cases and write a prompt";
    setChildren(
      holder,
      !preview && placeholder(`${next}, and the first cases show here as tokens.`),
      rows.filter((row) => row.case === chosen).map((row) => drawVariant(names[row.variant], row)),
    );
  }

  async function update() {
    const signal = await debounce(TYPING_PAUSE_MS);
    if (signal.aborted) return;
    const cases = table()?.cases ?? [];
    const found = await previewOf(cases, definition, signal).catch((error) =>
      signal.aborted ? null : { rows: [], warnings: [], errors: errorsOf(error), names: [] },
    );
    if (signal.aborted) return;
    preview = found;
    offer(cases.length);
    draw();
  }

  return { update };
}

/**
 * Labels that are missing or at fault do not keep the prompts from showing.
 * @param {Table["cases"]} cases
 * @param {() => Definition} definition
 * @param {AbortSignal} signal
 * @returns {Promise<Preview | null>}
 */
async function previewOf(cases, definition, signal) {
  const { variants, ...given } = definition();
  if (!cases.length || variants.every(({ prompt, messages }) => !prompt && !messages)) return null;
  const names = variants.map(({ name }, index) => name || letterOf(index));
  /** @param {object} answers @param {string[]} errors */
  const ask = async (answers, errors) => ({
    ...(await send("POST", PREVIEW_API, { cases, variants, ...answers }, signal)),
    errors,
    names,
  });
  if (!given.answer && !Object.keys(given.labels ?? {}).length) return ask({}, []);
  return ask(given, []).catch((error) => {
    if (error instanceof Refusal && ["labels", "expected", "answer"].some((name) => error.fields[name]))
      return ask({}, errorsOf(error));
    throw error;
  });
}

/** @param {unknown} error */
function errorsOf(error) {
  const errors = Object.entries(error instanceof Refusal ? error.fields : {});
  return errors.length ? errors.map(([field, texts]) => located(field, texts.join(" "))) : [messageOf(error)];
}

/**
 * @param {"error" | "warning"} tone
 * @param {string} text
 */
function notice(tone, text) {
  return html("p", { class: `notice is-${tone}` }, text);
}

/**
 * @param {string} name
 * @param {Filled} filled
 */
function drawVariant(
  name,
  { prompt, labels, expected, prompt_tokens: tokens, label_tokens, error, is_abridged },
) {
  const spelled = Object.entries(label_tokens ?? {}).flatMap(([label, spellings]) => [
    html(
      "dt",
      {},
      html("bdi", {}, printable(label)),
      label === expected && html("span", { class: "badge is-info" }, "expected"),
    ),
    html("dd", {}, spellings.map(tokenChips)),
  ]);
  const size = tokens && html("span", { class: "hint" }, counted(tokens.length, "token"));
  return html(
    "div",
    { class: "filled stack is-tight" },
    html("div", { class: "row is-spread" }, html("h3", { dir: "auto" }, printable(name)), size),
    error
      ? notice("warning", `This row will fail. ${error}`)
      : tokens
        ? tokenChips(tokens)
        : html("pre", { dir: "auto" }, printable(prompt ?? "")),
    spelled.length > 0 && html("dl", { class: "spelled" }, spelled),
    !Object.keys(labels).length &&
      expected !== null &&
      html("p", { class: "hint" }, "Right answer: ", html("bdi", {}, printable(fit(expected, 200)))),
    is_abridged && html("p", { class: "hint" }, "This row is too large to show all its tokens here."),
  );
}
