/**
 * The compare page. One selected pair of tokens drives the texts, the numbers and the views.
 *
 * @import { Compared, Letter, Page } from "heatmap/pages/compare/pairs.js"
 */

import { startFigureMenu } from "heatmap/components/figure-menu.js";
import { startViewHost } from "heatmap/components/view-host.js";
import { find, pageData } from "heatmap/lib/dom.js";
import { promptLines } from "heatmap/lib/prompt-lines.js";
import { Selection } from "heatmap/lib/selection.js";
import { apiSource } from "heatmap/lib/sources.js";
import { ABSENT, placeWindow } from "heatmap/lib/window.js";
import { startFinding } from "heatmap/pages/compare/finding.js";
import { startPairPanel } from "heatmap/pages/compare/pair-panel.js";
import { LETTERS, pairFinder, pairsOf, tokensOf } from "heatmap/pages/compare/pairs.js";
import { pinSides } from "heatmap/pages/compare/pins.js";
import { startTexts } from "heatmap/pages/compare/texts.js";
import { VIEWS } from "heatmap/pages/compare/views.js";
import { startDialogs } from "heatmap/pages/dialogs.js";

/** @type {Page} */
const page = pageData("compared");
const { a, b, comparison } = page;
const traces = { a, b };
for (const trace of [a, b]) placeWindow(trace);
const pairs = pairsOf(page);
const pairWith = pairFinder(page, pairs);
const selection = new Selection({ keepsHistory: window === top });

/** The URL names a token of A, or one of B that has no partner. At first, it is the headline's. */
function selected() {
  const [inA, inB] = [selection.index("token", a.tokens.length), selection.index("token_b", b.tokens.length)];
  if (inA === null && inB !== null) return pairWith("b", inB);
  return pairWith("a", inA ?? page.opens_on);
}

/** @type {Compared} */
const compared = {
  traces,
  names: page.names,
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
    document.querySelector(`#text-${letter} [aria-current]`)?.scrollIntoView({ block: "nearest" });
  });
}

const textFigure = startTexts(compared, page, pairWith);
const { view } = startViewHost({
  entries: VIEWS,
  selection,
  onPick(view) {
    // A link with a view and no token would open on the first step.
    const pair = selected();
    selection.set({ view, token: pair.a, token_b: pair.a === null && pair.b });
  },
  mount: ({ create }, closed) => create(compared, closed),
});
startDialogs({ title: find("h1").textContent ?? "", api: "" }, selection);
startPairPanel(compared, pairWith);
startFinding(compared, page);
startFigureMenu({
  figures: { text: () => [textFigure()], view: () => [view().figure()].filter((figure) => figure !== null) },
  sheet: (kind) => ({
    name: `comparison ${kind}`,
    prompts: prompts(),
    captions: [
      ...LETTERS.map((letter) => `${letter.toUpperCase()}: ${traces[letter].caption}`),
      find("#context").textContent ?? "",
    ].filter(Boolean),
  }),
});
find("#swap").addEventListener("click", ({ currentTarget }) => {
  const [query, pair] = [new URLSearchParams(selection.search), selected()];
  // The token under study is one of A, so it stays only if B has it too.
  const studied = page.studied === null || page.asks_studied ? null : pairWith("a", page.studied);
  const swapped = {
    a: b.id,
    b: a.id,
    token: pair.b,
    token_b: pair.b === null ? pair.a : null,
    studied: studied?.isSame || studied?.span ? studied.b : null,
    pins_of: query.has("pin") ? (traces[pinSides(compared)[0]]?.id ?? null) : null,
  };
  for (const [key, value] of Object.entries(swapped)) {
    if (value === null) query.delete(key);
    else query.set(key, String(value));
  }
  /** @type {HTMLAnchorElement} */ (currentTarget).search = String(query);
});

/** @returns {[label: string, text: string][]} The prompt once, if both have the same. */
function prompts() {
  const lines = { a: promptLines(a), b: promptLines(b) };
  if (String(lines.a) === String(lines.b)) return lines.a;
  return LETTERS.flatMap((letter) =>
    lines[letter].map(
      ([label, text]) => /** @type {[string, string]} */ ([`${letter.toUpperCase()}: ${label}`, text]),
    ),
  );
}
