/**
 * The compare page. One selected pair of tokens drives the texts, the numbers and the views.
 *
 * @import { Compared, Letter, Page } from "heatmap/pages/compare/pairs.js"
 */
import { startFigureMenu } from "heatmap/components/figure-menu.js";
import { find, pageData } from "heatmap/lib/dom.js";
import { Selection } from "heatmap/lib/selection.js";
import { apiSource } from "heatmap/lib/sources.js";
import { ABSENT, placeWindow } from "heatmap/lib/window.js";
import { startFinding } from "heatmap/pages/compare/finding.js";
import { startPairPanel } from "heatmap/pages/compare/pair-panel.js";
import { LETTERS, pairFinder, pairsOf, tokensOf } from "heatmap/pages/compare/pairs.js";
import { startTexts } from "heatmap/pages/compare/texts.js";
import { startViews } from "heatmap/pages/compare/views.js";

/** @type {Page} */
const page = pageData("compared");
const { a, b, comparison } = page;
const traces = { a, b };
for (const trace of [a, b]) placeWindow(trace);
const pairs = pairsOf(page);
const pairWith = pairFinder(page, pairs);
const selection = new Selection();

/** The URL names a token of A, or one of B that has no partner. At first, it is where the texts part. */
function selected() {
  const [inA, inB] = [selection.index("token", a.tokens.length), selection.index("token_b", b.tokens.length)];
  if (inA === null && inB !== null) return pairWith("b", inB);
  return pairWith("a", inA ?? a.prompt_length + (comparison.first_divergence ?? 0));
}

/** @type {Compared} */
const compared = {
  traces,
  sources: { a: apiSource(a, { isReadOnly: true }), b: apiSource(b, { isReadOnly: true }) },
  comparison,
  pairs,
  diffStart: page.diff_start,
  selection,
  selected,
  select(pair, how, layer) {
    selection.set(
      { token: pair.a, token_b: pair.a === null && pair.b, ...(layer !== undefined && { layer }) },
      how,
    );
  },
};

// The server gives the window of a long text that holds the token in the address.
selection.subscribe(() => tokensOf(traces, selected()).includes(ABSENT) && location.reload());
for (const link of document.querySelectorAll("a[data-token]")) {
  if (!(link instanceof HTMLElement)) continue;
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const letter = /** @type {Letter} */ (link.closest(".side")?.getAttribute("data-letter") ?? "a");
    compared.select(pairWith(letter, Number(link.dataset.token)), { isStep: false });
    find("#sides").scrollIntoView({ block: "nearest" });
  });
}

const figures = { text: startTexts(compared, pairWith), view: startViews(compared) };
startPairPanel(compared);
startFinding(compared, page.most_changed);
startFigureMenu(async (subject, format) => {
  const { downloadFigure } = await import("heatmap/components/figure.js");
  const captions = LETTERS.map((letter) => `${letter.toUpperCase()}: ${traces[letter].caption}`);
  const name = `comparison ${subject === "text" ? "text" : (selection.text("view") ?? "steps")}`;
  await downloadFigure(figures[subject](), { name, captions, format });
});
