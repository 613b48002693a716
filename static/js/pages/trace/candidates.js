/**
 * The Candidates view: rank by token, on one basis, or before and after the sampler's filters.
 *
 * @import { GridData } from "heatmap/components/grid-drawing.js"
 * @import { Basis, Choice, Trace } from "heatmap/lib/types.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 */
import { checkbox, segmented, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { placeholder } from "heatmap/components/slot.js";
import { titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { percent, whole } from "heatmap/lib/numbers.js";
import { shareScale } from "heatmap/lib/scales.js";
import { candidateAt, label, placeOf, positionName } from "heatmap/lib/tokens.js";
import { shownRange } from "heatmap/lib/window.js";
import { readLabel } from "heatmap/pages/trace/readings.js";

/** @type {Record<Basis, { name: string, meaning: string }>} */
const BASES = {
  model: { name: "Model", meaning: "The model’s own prediction" },
  raw: { name: "With temperature", meaning: "Sharpened or flattened, before any filter" },
  processed: { name: "Sampler", meaning: "What the token was drawn from" },
  reported: { name: "Reported", meaning: "As the server or file gives them" },
};
const SCALE = shareScale("Probability");

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { trace, parts, selection, token } = context;
  const all = /** @type {Basis[]} */ (Object.keys(BASES));
  const bases = all.filter((basis) => parts.candidates.some((choice) => choice[basis]?.probs.length));
  if (!bases.length)
    return { element: placeholder("No candidates are known."), update() {}, figure: () => null };

  const hasBoth = bases.includes("raw") && bases.includes("processed");
  const options = hasBoth ? [...bases, /** @type {const} */ ("both")] : bases;
  const chooser = segmented(
    "Distribution",
    options.map((option) => [option, option === "both" ? "Side by side" : BASES[option].name]),
    (basis) => selection.set({ basis }),
  );
  const prompt = checkbox("Include the prompt", (isOn) => {
    wasInPrompt = false;
    selection.set({ with_prompt: isOn, ...(!isOn && token() < trace.prompt_length && { token: null }) });
    follow();
  });
  /** Once a token of the prompt is selected its columns stay, so that they do not vanish under the keyboard. */
  let wasInPrompt = false;
  const caption = html("p", { class: "hint" });
  const holder = html("div", { class: "split" });
  /** @type {ReturnType<typeof createPanel>[]} */
  let panels = [];

  function follow() {
    wasInPrompt ||= token() < trace.prompt_length;
    const hasPrompt = wasInPrompt || selection.flag("with_prompt");
    prompt.set(hasPrompt);
    prompt.element.hidden = !panels.some((panel) => panel.hasPromptColumns);
    for (const panel of panels) panel.follow(hasPrompt ? 0 : trace.prompt_length);
  }

  return {
    element: html(
      "div",
      { class: "stack" },
      toolbar([options.length > 1 && chooser.element, prompt.element], legend(SCALE)),
      holder,
      caption,
    ),
    update(changed) {
      if (!changed || changed.has("basis")) {
        const chosen = selection.choice("basis", options);
        /** @type {Basis[]} */
        const shown = chosen === "both" ? ["raw", "processed"] : [chosen];
        chooser.set(chosen);
        panels = shown.map((basis) => createPanel(basis, context));
        caption.textContent =
          shown.length > 1 ? "" : `${BASES[shown[0]].name}: ${BASES[shown[0]].meaning.toLowerCase()}.`;
        setChildren(
          holder,
          panels.map(({ title, element }) => (panels.length > 1 ? titled(title, element) : element)),
        );
      }
      follow();
    },
    figures: () =>
      panels.map(({ name, title, snapshot }) => ({
        name,
        title: `Candidates by rank. ${title}`,
        pictures: [snapshot()],
        scale: SCALE,
      })),
  };
}

/**
 * @param {Basis} basis
 * @param {ViewContext} context
 */
function createPanel(basis, { trace, parts, selection, token }) {
  const title = `${BASES[basis].name}: ${BASES[basis].meaning.toLowerCase()}`;
  const earliest = parts.candidates.findIndex((choice) => choice[basis]);
  /** The token of the first column. */
  let first = -1;
  let pickedColumn = -1;
  const grid = createGrid({
    label: `Candidates. ${title}`,
    onPick({ column }, how) {
      pickedColumn = column;
      selection.set({ token: first + column }, how);
    },
  });
  return {
    name: BASES[basis].name,
    title,
    snapshot: grid.snapshot,
    element: grid.element,
    hasPromptColumns: earliest < trace.prompt_length,
    /** @param {number} from The first token to show. */
    follow(from) {
      const wanted = Math.max(earliest, Math.min(from, shownRange(trace).end - 1));
      if (wanted !== first) {
        [first, pickedColumn] = [wanted, -1];
        grid.draw(gridData(trace, parts.candidates, basis, first));
      }
      const column = token() - first;
      if (column !== pickedColumn || column < 0) grid.select({ column });
      pickedColumn = -1;
    },
  };
}

/**
 * @param {Trace} trace
 * @param {Choice[]} candidates
 * @param {Basis} basis
 * @param {number} first The token of the first column.
 * @returns {GridData}
 */
function gridData(trace, candidates, basis, first) {
  const lists = candidates.slice(first, shownRange(trace).end).map((choice) => choice[basis]);
  const chosen = lists.map((list, column) => (list ? placeOf(trace.tokens[first + column], list) : -1));
  /** @param {number} probability */
  const isCut = (probability) => basis === "processed" && probability === 0;
  return {
    rows: lists.reduce((most, list) => Math.max(most, list?.probs.length ?? 0), 0),
    columns: lists.length,
    cellWidth: 72,
    maxCellWidth: 120,
    corner: "rank",
    rowLabel: (row) => String(row + 1),
    columnLabel: (column) => label(trace.tokens[first + column]),
    columnRead: (column) => readLabel(trace, first + column),
    columnCaption(column) {
      const step = first + column - trace.prompt_length;
      return step < 0 ? "prompt" : `step ${step}`;
    },
    cell(row, column) {
      const list = lists[column];
      if (!list || row >= list.probs.length) return null;
      const isStruck = isCut(list.probs[row]);
      const swatch = isStruck ? "unknown" : SCALE.swatch(list.probs[row]);
      return { swatch, text: label(candidateAt(list, row)), isMarked: row === chosen[column], isStruck };
    },
    describe(row, column) {
      const list = lists[column];
      const place = `At ${positionName(trace, first + column)}`;
      if (!list) return `${place}, no candidates are known.`;
      const kept = `${whole(list.probs.length)} candidates are listed`;
      if (row >= list.probs.length) return `${place}: ${kept}.`;
      const share = isCut(list.probs[row]) ? "cut by a filter" : percent(list.probs[row]);
      const outcome = row === chosen[column] ? ", chosen" : "";
      return `${place}, rank ${row + 1}: ${label(candidateAt(list, row))} ${share}${outcome}. ${kept}.`;
    },
  };
}
