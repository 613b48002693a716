/**
 * The two texts, coloured by how each pair of tokens differs.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { Compared, Letter, Pair } from "heatmap/pages/compare/pairs.js"
 */
import { dropdown } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { createTokenText } from "heatmap/components/token-text.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { range } from "heatmap/lib/numbers.js";
import { difference, LETTERS, MEASURES } from "heatmap/pages/compare/pairs.js";

/**
 * @param {Compared} compared
 * @param {(letter: Letter, index: number) => Pair} pairWith
 * @returns {() => Figure}
 */
export function startTexts({ traces, comparison, selection, selected, select }, pairWith) {
  const divergence = { a: comparison.first_divergence, b: comparison.first_divergence_b };
  const texts = LETTERS.map((letter) => {
    const text = createTokenText({
      label: `Text ${letter.toUpperCase()}`,
      onPick: (index, how) => select(pairWith(letter, index), how),
    });
    setChildren(find(`#text-${letter}`), text.element);
    return { letter, ...text };
  });
  const picker = dropdown(
    "Colour by difference in",
    Object.entries(MEASURES).map(([key, { name }]) => [key, name]),
    (colour) => selection.set({ colour }),
  );
  const key = html("div");
  const hasOtherSteps = divergence.a !== null || comparison.first_step_a + comparison.first_step_b > 0;
  const note = html(
    "p",
    { class: "hint" },
    divergence.a !== null &&
      "A bar marks where the texts part. Past it, even the same token follows different texts. ",
    hasOtherSteps && "Each side’s log-probability and perplexity are those of its own, different steps. ",
    comparison.mode === "position" &&
      "Tokens that spell one stretch of text together share its colour. Perplexity is per token, so it does not compare. ",
    "The prompt is in bold. A token that the other side lacks, or that has no value, has no colour.",
  );
  const chosen = () => selection.choice("colour", Object.keys(MEASURES));

  function draw() {
    const measure = MEASURES[chosen()];
    picker.set(chosen());
    const lacking = LETTERS.find((letter) =>
      traces[letter].tokens.every((token) => measure.value(token) === null),
    );
    setChildren(
      key,
      lacking
        ? html("p", { class: "hint" }, `${lacking.toUpperCase()} gives no ${measure.name.toLowerCase()}.`)
        : legend(measure.scale, measure.ends),
    );
    for (const { letter, draw } of texts) {
      const { tokens, prompt_length } = traces[letter];
      const parting = prompt_length + (divergence[letter] ?? Infinity);
      draw(tokens, prompt_length, ({ first, last }) => {
        const known = range(first, last + 1)
          .map((index) => difference(traces, pairWith(letter, index), measure))
          .filter((value) => value !== null);
        const swatch = measure.scale.swatch(known.sort((x, y) => Math.abs(y) - Math.abs(x))[0]);
        return first <= parting && parting <= last ? `${swatch} is-divergence` : swatch;
      });
    }
  }

  function follow() {
    for (const { letter, select } of texts) {
      const index = selected()[letter];
      select(index);
      find(`#link-${letter}`).setAttribute(
        "href",
        `/t/${traces[letter].id}/${index === null ? "" : `?token=${index}`}`,
      );
    }
  }

  setChildren(find("#colours"), picker.element, key);
  find("#sides").after(note);
  selection.subscribe((changed) => {
    if (changed.has("colour")) draw();
    follow();
  });
  draw();
  follow();
  return () => ({ title: MEASURES[chosen()].scale.title, pictures: [key, find("#sides"), note] });
}
