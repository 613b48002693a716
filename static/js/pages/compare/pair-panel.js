/**
 * The selected pair: what became of it, its numbers, and what each side held likeliest there. On a phone it
 * is a sheet at the bottom of the screen, as a trace's inspector is.
 *
 * @import { Choice, Distribution, Token } from "heatmap/lib/types.js"
 * @import { Compared, Letter, Pair, Span } from "heatmap/pages/compare/pairs.js"
 * @import { Ranked } from "heatmap/pages/compare/under-b.js"
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { about, chip } from "heatmap/components/controls.js";
import { createSlot } from "heatmap/components/slot.js";
import { table, titled } from "heatmap/components/table.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { chance, clamp, decimal, NO_VALUE, percent, signed } from "heatmap/lib/numbers.js";
import { candidateAt, label } from "heatmap/lib/tokens.js";
import {
  difference,
  isFragment,
  LETTERS,
  MEASURES,
  placeName,
  spelledDifference,
  tokensOf,
} from "heatmap/pages/compare/pairs.js";
import { createPins } from "heatmap/pages/compare/pins.js";
import { factor, pairSentence, withinWord } from "heatmap/pages/compare/sentences.js";
import { hasParted, readUnder } from "heatmap/pages/compare/under-b.js";

const LIKELIEST = 5;
const MOST_FRAGMENTS = 8;

const EXPLANATION =
  "Each change is B’s value minus A’s (B − A). Log-probability is the natural logarithm of the probability, " +
  "so a change of +0.69 means twice as likely. Rank 1 is the model’s first choice. Entropy says how unsure " +
  "the model was. Log-probability and entropy are measured in nats.";

/**
 * @param {Compared} compared
 * @param {(letter: Letter, index: number) => Pair} pairWith
 */
export function startPairPanel(compared, pairWith) {
  const { traces, sources, selection, selected } = compared;
  const heading = html("h2", { class: "inspector-token" });
  const sentence = html("p", { class: "verdict" });
  const numbers = html("div", { id: "pair-numbers" });
  const slot = createSlot();
  const underB = createAnswerSlot((_, { index }, waiting) =>
    readUnder(compared, "b", { index: Number(index) }, waiting),
  );
  underB.element.id = "under-b";
  const body = html(
    "div",
    { class: "inspector-body stack", id: "inspector-body" },
    numbers,
    underB.element,
    about("What these numbers mean.", EXPLANATION),
    slot.element,
    createPins(compared),
  );

  /** @param {string} name @param {string} arrow @param {number} by */
  function mover(name, arrow, by) {
    function onclick() {
      const letter = selected().a === null ? "b" : "a";
      const index = clamp(Number(selected()[letter]) + by, 0, traces[letter].tokens.length - 1);
      compared.select(pairWith(letter, index), { isStep: true });
    }
    return html("button", { type: "button", class: "button is-small", "aria-label": name, onclick }, arrow);
  }
  const opener = html(
    "button",
    {
      type: "button",
      class: "button is-small inspector-opener",
      "aria-controls": body.id,
      "aria-expanded": "false",
      onclick() {
        opener.ariaExpanded = String(content.classList.toggle("is-open"));
      },
    },
    "Details",
  );
  const content = html(
    "div",
    { class: "inspector-content" },
    html(
      "div",
      { class: "inspector-moves" },
      mover("Previous token", "←", -1),
      mover("Next token", "→", 1),
      opener,
    ),
    html("div", { class: "stack is-tight", "aria-live": "polite" }, heading, sentence),
    body,
  );
  setChildren(find("#pair"), content);

  function draw() {
    const pair = selected();
    const own = tokensOf(traces, pair)[0];
    const span = isFragment(pair) ? pair.span : undefined;
    underB.element.hidden = !hasParted(compared, pair.a);
    if (!own || underB.element.hidden) underB.show(null);
    else underB.ask("token", { index: pair.a }, ([found]) => underOther(own, found));
    setChildren(
      heading,
      span ? chip({ token: span.text }) : wordOf(compared, pair),
      html("span", { class: "hint" }, placeName(traces, pair)),
    );
    sentence.textContent = pairSentence(compared, pair);
    setChildren(numbers, span ? stretchOf(compared, pair, span) : numbersOf(compared, pair));
    slot.load(async () => {
      const lists = LETTERS.map(async (letter) => {
        const choices = traces[letter].parts.includes("candidates")
          ? await sources[letter].part("candidates")
          : [];
        return listOf(choices[pair[letter] ?? -1]);
      });
      return likeliest(compared.names, await Promise.all(lists));
    });
  }
  selection.subscribe((changed) => (changed.has("token") || changed.has("token_b")) && draw());
  draw();
}

/**
 * The pair's token, between the other parts of its word.
 * @param {Compared} compared
 * @param {Pair} pair
 */
function wordOf({ traces }, pair) {
  const letter = pair.a === null ? "b" : "a";
  const { before, text, after } = withinWord(traces[letter], Number(pair[letter]));
  return html("bdi", { class: "in-word" }, before, html("span", { class: "chip" }, text), after);
}

/** @param {Compared["names"]} names */
function sideHeads(names) {
  return LETTERS.map((letter) => names[letter].label);
}

/** @param {(number | null)[]} logprobs A's, then B's. */
function probabilityRow([a, b]) {
  return ["Probability", chance(a), chance(b), a !== null && b !== null ? factor(b - a) : NO_VALUE];
}

/**
 * @param {Compared} compared
 * @param {Pair} pair
 */
function numbersOf({ traces, names }, pair) {
  const tokens = tokensOf(traces, pair);
  const change = difference(traces, pair, MEASURES.logprob);
  const isPaired = tokens.every(Boolean);
  const rows = [
    [
      "Token",
      ...tokens.map((token) => (token ? chip(token) : NO_VALUE)),
      !isPaired ? "unpaired" : pair.isSame ? "same" : "differs",
    ],
    [
      "Probability",
      ...tokens.map((token) => (token ? chance(token.logprob) : NO_VALUE)),
      change === null ? NO_VALUE : factor(change),
    ],
    ...Object.values(MEASURES).map((measure) => [
      measure.name,
      ...tokens.map((token) => (token ? decimal(measure.value(token), measure.digits) : NO_VALUE)),
      spelledDifference(traces, pair, measure),
    ]),
  ];
  return table(["Measure", ...sideHeads(names), "Change"], rows);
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
    ["What B makes of A’s token ", chip(own)],
    table(["Measure", "A", "B", "Change"], [probabilityRow([own.logprob, found.logprob]), ...rows]),
    html(
      "p",
      { class: "hint" },
      "The texts have parted, so B’s model and prompt were given A’s text up to here.",
    ),
  );
}

/**
 * @param {Compared} compared
 * @param {Pair} pair
 * @param {Span} span
 */
function stretchOf({ traces, names }, pair, span) {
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
    probabilityRow(logprobs),
    [
      "Log-probability",
      ...logprobs.map((value) => decimal(value)),
      spelledDifference(traces, pair, MEASURES.logprob),
    ],
  ];
  return html(
    "div",
    { class: "stack is-tight" },
    spellings,
    table(["Measure", ...sideHeads(names), "Change"], rows),
    html(
      "p",
      { class: "hint" },
      "The two models cut this into different tokens, so only its probability as a whole can be compared.",
    ),
  );
}

/** @param {Choice | undefined} choice */
function listOf(choice) {
  return choice?.model ?? choice?.raw ?? choice?.reported;
}

/**
 * The top few of either list, with their probabilities in both. Tokenizers may differ, so labels match them.
 * @param {Compared["names"]} names
 * @param {(Distribution | undefined)[]} lists
 */
function likeliest(names, lists) {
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
      return found ? percent(found.probability) : absence;
    }),
  ]);
  const none = html("p", { class: "hint" }, "No candidates are known here.");
  return titled("The likeliest candidates", rows.length ? table(["Token", ...sideHeads(names)], rows) : none);
}
