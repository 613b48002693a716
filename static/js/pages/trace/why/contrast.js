/**
 * What Patching and Circuit share: the form that changes the prompt, and the words for what that changes.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Alternative } from "heatmap/pages/trace/why.js"
 * @typedef {{ clean: number, corrupted: number, prompt: string, prompt_tokens: Token[] }} Contrast
 *   The measure on both runs, and the changed prompt.
 */
import { chip } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { asLikely, asLikelyAs, chance, range } from "heatmap/lib/numbers.js";
import { label, quoted } from "heatmap/lib/tokens.js";
import { createCorruptor } from "heatmap/pages/trace/why/corruption.js";

// More changed tokens than this are not named one by one.
const MOST_NAMED = 2;

/**
 * The form, with the view's `result` beside it.
 * @param {ViewContext} context
 * @param {HTMLElement} result
 * @param {{ guide: string, action: string }} words Above the form, and on its button.
 */
export function createContrastForm(context, result, { guide, action }) {
  const { selection, source, closed } = context;
  const corruptor = source.derive && createCorruptor(context, action, onCorrupted);
  let isAwaited = false;

  // A reader who moves on during the sweep is not called back to it.
  for (const type of ["wheel", "pointerdown", "keydown"])
    addEventListener(
      type,
      () => {
        isAwaited = false;
      },
      { signal: closed, passive: true },
    );

  /** @param {string} corrupted */
  function onCorrupted(corrupted) {
    isAwaited = true;
    selection.set({ corrupted, cell: null, copied: null, place: null });
    result.scrollIntoView({ block: "nearest" });
  }

  const form = [html("p", { class: "hint" }, guide), corruptor?.element];
  return {
    // A link to a result opens on that result.
    element: html(
      "div",
      { class: "stack" },
      selection.text("corrupted") ? [result, ...form] : [...form, result],
    ),
    /** @param {Contrast} found */
    onAnswer({ prompt }) {
      corruptor?.show(prompt);
      // The result is far taller than the message that it replaces.
      if (isAwaited) requestAnimationFrame(() => result.scrollIntoView({ block: "start" }));
      isAwaited = false;
    },
  };
}

/**
 * `standing` is a sentence: the token's chance here, and with the change.
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @param {Contrast} found
 */
export function contrastWords({ trace, token }, alternative, { clean, corrupted, prompt_tokens }) {
  const [{ tokens }, rival] = [trace, alternative.piece()];
  /** @param {number} value */
  const measure = (value) => (rival ? asLikely(value) : chance(value));
  /** @param {number} position */
  const differs = (position) =>
    (prompt_tokens[position] ?? tokens[position]).token_id !== tokens[position].token_id;
  const changed = range(0, token()).filter(differs);
  const change =
    changed.length && changed.length <= MOST_NAMED
      ? changed.flatMap((at, place) => [
          place ? " and " : "",
          chip(prompt_tokens[at]),
          " in place of ",
          chip(tokens[at]),
        ])
      : ["the change"];
  return {
    measure,
    /** @param {number} position Above its column. */
    positionLabel: (position) => `${differs(position) ? "≠ " : ""}${label(tokens[position])}`,
    /** @param {number} position In a sentence. */
    positionName: (position) => `${quoted(tokens[position])} (position ${position})`,
    standing: [
      chip(tokens[token()]),
      ...(rival ? [` is ${asLikelyAs(clean)} `, chip(rival)] : [` has a chance of ${chance(clean)}`]),
      ` here, and ${measure(corrupted)} with `,
      ...change,
      ". ",
    ],
  };
}
