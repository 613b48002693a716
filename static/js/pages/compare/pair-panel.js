/**
 * The selected pair's numbers, and what each side held likeliest there.
 *
 * @import { Choice, Distribution, Token } from "heatmap/lib/types.js"
 * @import { Compared, Pair, Span } from "heatmap/pages/compare/pairs.js"
 * @import { Ranked } from "heatmap/pages/compare/under-b.js"
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip } from "heatmap/components/controls.js";
import { createSlot } from "heatmap/components/slot.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { chance, decimal, NO_VALUE, percent, signed } from "heatmap/lib/numbers.js";
import { candidateAt, label } from "heatmap/lib/tokens.js";
import {
  isFragment,
  LETTERS,
  MEASURES,
  placeName,
  spelledDifference,
  tokensOf,
} from "heatmap/pages/compare/pairs.js";
import { createPins } from "heatmap/pages/compare/pins.js";
import { hasParted, readUnder } from "heatmap/pages/compare/under-b.js";

const LIKELIEST = 5;
const MOST_FRAGMENTS = 8;

/** @param {Compared} compared */
export function startPairPanel(compared) {
  const { traces, sources, selection, selected } = compared;
  const numbers = html("div", { "aria-live": "polite" });
  const slot = createSlot();
  const underB = createAnswerSlot((_, { index }, waiting) =>
    readUnder(compared, "b", { index: Number(index) }, waiting),
  );
  underB.element.id = "under-b";
  setChildren(
    find("#pair"),
    html("div", { class: "split" }, underB.element, numbers, slot.element, createPins(compared)),
  );

  function draw() {
    const pair = selected();
    const own = tokensOf(traces, pair)[0];
    underB.element.hidden = !hasParted(compared, pair.a);
    if (!own || underB.element.hidden) underB.show(null);
    else underB.ask("token", { index: pair.a }, ([found]) => underOther(own, found));
    setChildren(
      numbers,
      pair.span && isFragment(pair) ? stretchOf(compared, pair, pair.span) : numbersOf(compared, pair),
    );
    slot.load(async () => {
      const lists = LETTERS.map(async (letter) => {
        const choices = traces[letter].parts.includes("candidates")
          ? await sources[letter].part("candidates")
          : [];
        return listOf(choices[pair[letter] ?? -1]);
      });
      return likeliest(await Promise.all(lists));
    });
  }
  selection.subscribe((changed) => (changed.has("token") || changed.has("token_b")) && draw());
  draw();
}

/**
 * @param {Compared} compared
 * @param {Pair} pair
 */
function numbersOf({ traces }, pair) {
  const tokens = tokensOf(traces, pair);
  const isPaired = tokens.every(Boolean);
  const rows = [
    [
      "Token",
      ...tokens.map((token) => (token ? chip(token) : NO_VALUE)),
      !isPaired ? "no partner" : pair.isSame ? "same" : "differs",
    ],
    ["Probability", ...tokens.map((token) => (token ? chance(token.logprob) : NO_VALUE)), ""],
    ...Object.values(MEASURES).map((measure) => [
      measure.name,
      ...tokens.map((token) => (token ? decimal(measure.value(token), measure.digits) : NO_VALUE)),
      spelledDifference(traces, pair, measure),
    ]),
  ];
  const isFirst = LETTERS.some((letter) => pair[letter] === 0 && traces[letter].prompt_length > 0);
  return titled(
    `At ${placeName(traces, pair)}`,
    table(["Measure", "A", "B", "B − A"], rows),
    isFirst && html("p", { class: "hint" }, "Nothing comes before the first token, so it has no prediction."),
  );
}

/**
 * @param {Token} own
 * @param {Ranked} found
 */
function underOther(own, found) {
  const rows = [MEASURES.logprob, MEASURES.rank].map(({ name, value, digits }) => {
    const [a, b] = [value(own), value({ ...own, ...found, bytes: own.bytes })];
    return [
      name,
      decimal(a, digits),
      decimal(b, digits),
      signed(a === null || b === null ? null : b - a, digits),
    ];
  });
  return titled(
    ["A’s token ", chip(own), " under B"],
    table(
      ["Measure", "A", "Under B", "B − A"],
      [["Probability", chance(own.logprob), chance(found.logprob), ""], ...rows],
    ),
    html("p", { class: "hint" }, "B’s model and prompt, given A’s text up to here."),
  );
}

/**
 * @param {Compared} compared
 * @param {Pair} pair
 * @param {Span} span
 */
function stretchOf({ traces }, pair, span) {
  const spellings = [span.steps_a, span.steps_b].map(([start, end], side) => {
    const { tokens, prompt_length } = traces[LETTERS[side]];
    const shown = tokens.slice(prompt_length + start, prompt_length + Math.min(end, start + MOST_FRAGMENTS));
    return html(
      "p",
      { class: "fragments" },
      html("span", { class: "hint" }, `${LETTERS[side].toUpperCase()} spells it`),
      shown.map((token) => chip(token)),
      end - start > MOST_FRAGMENTS && "…",
    );
  });
  const logprobs = [span.logprob_a, span.logprob_b];
  const rows = [
    ["Probability", ...logprobs.map(chance), ""],
    [
      "Log-probability",
      ...logprobs.map((value) => decimal(value)),
      spelledDifference(traces, pair, MEASURES.logprob),
    ],
  ];
  return titled(
    [chip({ token: span.text }), `, at ${placeName(traces, pair)}`],
    spellings,
    table(["Measure", "A", "B", "B − A"], rows),
    html(
      "p",
      { class: "hint" },
      "The tokenizers cut this differently, so it is compared whole. Ranks and entropies do not compare.",
    ),
  );
}

/** @param {Choice | undefined} choice */
function listOf(choice) {
  return choice?.model ?? choice?.raw ?? choice?.reported;
}

/**
 * The top few of either list, with their probabilities in both. Tokenizers may differ, so labels match them.
 * @param {(Distribution | undefined)[]} lists
 */
function likeliest(lists) {
  const known = lists.map((list) =>
    list ? list.probs.map((probability, place) => ({ probability, piece: candidateAt(list, place) })) : [],
  );
  const byChance = known.flat().sort((x, y) => y.probability - x.probability);
  const pieces = new Map(byChance.map(({ piece }) => [label(piece), piece]));
  const rows = [...pieces].slice(0, LIKELIEST).map(([name, piece]) => [
    chip(piece),
    ...known.map((candidates) => {
      const found = candidates.find((candidate) => label(candidate.piece) === name);
      const absence = candidates.length ? "not listed" : NO_VALUE;
      return [found ? percent(found.probability) : absence, bar(found?.probability ?? 0)];
    }),
  ]);
  const none = html("p", { class: "hint" }, "No candidates are known here.");
  return titled("The likeliest candidates", rows.length ? table(["Token", "In A", "In B"], rows) : none);
}
