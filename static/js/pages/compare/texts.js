/**
 * The two texts, coloured by how each pair of tokens differs.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { Compared, Letter, Page, Pair } from "heatmap/pages/compare/pairs.js"
 */
import { about, checkbox, dropdown } from "heatmap/components/controls.js";
import { KL_SCALE } from "heatmap/components/divergence.js";
import { legend } from "heatmap/components/legend.js";
import { createTokenText } from "heatmap/components/token-text.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { range } from "heatmap/lib/numbers.js";
import { BY_DIVERGENCE, startDivergence } from "heatmap/pages/compare/divergence.js";
import { difference, LETTERS, MEASURES } from "heatmap/pages/compare/pairs.js";

/**
 * @param {Compared} compared
 * @param {Page} page
 * @param {(letter: Letter, index: number) => Pair} pairWith
 * @returns {() => Figure}
 */
export function startTexts(compared, { marks, deleted_from }, pairWith) {
  const { traces, comparison, selection, selected, select } = compared;
  const divergence = { a: comparison.first_divergence, b: comparison.first_divergence_b };
  const texts = LETTERS.map((letter) => {
    const lead = find(`#text-${letter} .given`);
    // A prompt with no tokens stands before the text, which then has a block of its own.
    const role = lead.firstElementChild?.getAttribute("data-reply");
    const blocks = role ? [{ start: 0, role, is_folded: false }] : traces[letter].blocks;
    const text = createTokenText({
      lead,
      label: `Text ${letter.toUpperCase()}`,
      onPick: (index, how) => select(pairWith(letter, index), how),
    });
    setChildren(find(`#text-${letter}`), text.element);
    return { letter, blocks, ...text };
  });
  const picker = dropdown(
    "Colour by change in",
    Object.entries({ ...MEASURES, [BY_DIVERGENCE]: { short: "Whole distribution" } }).map(
      ([key, { short }]) => [key, short],
    ),
    (colour) => selection.set({ colour }),
  );
  const key = html("div");
  const hasOtherSteps = divergence.a !== null || comparison.first_step_a + comparison.first_step_b > 0;
  const note = [
    deleted_from
      ? `The words that are struck out were deleted from ${deleted_from.toUpperCase()}.`
      : marks.a.length + marks.b.length > 0 && "The words in which the prompts differ are framed.",
    divergence.a !== null && "A bar marks where the texts part.",
    "A token has no colour if there is nothing to compare it with.",
  ]
    .filter(Boolean)
    .join(" ");
  const details = [
    "Under each text, log-probability is the natural logarithm of the probability of all its steps together.",
    "Perplexity is the average number of tokens that the model was, in effect, choosing between at a step.",
    hasOtherSteps && "The two sides have different steps here, so those totals describe different texts.",
    divergence.a !== null && "After the bar, even the same token follows a different text on each side.",
    comparison.mode === "position" &&
      "The two models cut the text into different tokens, so their perplexities cannot be compared, and " +
        "tokens that spell a word together share its colour.",
  ]
    .filter(Boolean)
    .join(" ");
  const chosen = () => selection.choice("colour", Object.keys(MEASURES));
  const byDivergence = startDivergence(compared, pairWith, draw);

  function draw() {
    const measure = MEASURES[chosen()];
    picker.set(byDivergence.isChosen() ? BY_DIVERGENCE : chosen());
    const lacking = LETTERS.find((letter) =>
      traces[letter].tokens.every((token) => measure.value(token) === null),
    );
    setChildren(
      key,
      byDivergence.isChosen()
        ? legend(KL_SCALE)
        : lacking
          ? html(
              "p",
              { class: "hint" },
              `The ${measure.short.toLowerCase()} of ${lacking.toUpperCase()}’s tokens is not known.`,
            )
          : legend(measure.scale, measure.ends),
    );
    for (const { letter, blocks, draw } of texts) {
      const { tokens, prompt_length } = traces[letter];
      const parting = prompt_length + (divergence[letter] ?? Infinity);
      draw(
        tokens,
        prompt_length,
        ({ first, last }) => {
          const known = range(first, last + 1)
            .map((index) => difference(traces, pairWith(letter, index), measure))
            .filter((value) => value !== null);
          const swatch = byDivergence.isChosen()
            ? byDivergence.swatch(letter, range(first, last + 1))
            : measure.scale.swatch(known.sort((x, y) => Math.abs(y) - Math.abs(x))[0]);
          const isMarked = marks[letter].some(({ start, end }) => start <= last && first < end);
          const mark = isMarked && (deleted_from ? "is-deleted" : "is-changed");
          return [swatch, mark, first <= parting && parting <= last && "is-divergence"]
            .filter(Boolean)
            .join(" ");
        },
        blocks,
      );
    }
  }

  function follow() {
    template.set(selection.flag("show_template"));
    find("#sides").classList.toggle("shows-template", selection.flag("show_template"));
    for (const { letter, select } of texts) {
      const index = selected()[letter];
      select(index);
      find(`#link-${letter}`).setAttribute(
        "href",
        `/t/${traces[letter].id}/${index === null ? "" : `?token=${index}`}`,
      );
    }
  }

  const template = checkbox("Show the template", (show_template) => selection.set({ show_template }));
  const isChat = LETTERS.some((letter) => traces[letter].blocks.length);
  setChildren(
    find("#colours"),
    html("div", { class: "row" }, picker.element, isChat && template.element),
    key,
  );
  find("#sides").after(about(note, details));
  selection.subscribe((changed) => {
    if (changed.has("colour")) draw();
    follow();
  });
  draw();
  follow();
  return () => ({
    title: (byDivergence.isChosen() ? KL_SCALE : MEASURES[chosen()].scale).title,
    pictures: [key, find("#sides"), html("p", { class: "hint" }, note)],
  });
}
