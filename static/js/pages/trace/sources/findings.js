/**
 * What Sources says of one sentence or phrase, in words and as a table. It never calls one true or false.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Line } from "heatmap/pages/trace/sources/lines.js"
 * @import { Measured } from "heatmap/pages/trace/sources/standing.js"
 * @typedef {Measured & Line & { tokens: (Measured & { text: string })[] }} Subject A sentence or a phrase.
 */
import { table } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { counted, decimal, signed } from "heatmap/lib/numbers.js";
import { excerpt } from "heatmap/lib/tokens.js";
import { wordsOf } from "heatmap/pages/trace/sources/narrowing.js";
import { standingOut, summed } from "heatmap/pages/trace/sources/standing.js";

const MOST_NAMED = 3;
const MOST_LISTED = 6;
// In nats. No unrelated text was seen to lift a sentence this much.
const LARGE_LIFT = 10;
// With deletion doing less than this share of what the span does alone, something else can stand in for it.
const REPLACEABLE = 1 / 4;
// In nats: a factor of 10.
const OPPOSED = 2.3;

/** @param {Line[]} spans @param {number} place */
export const spanName = (spans, place) => `${place + 1}. ${excerpt(spans[place].text)}`;
/** @param {number} value */
const nats = (value) => `${decimal(Math.abs(value), 1)} nats`;

/**
 * @param {Subject} subject
 * @param {Line[]} spans
 */
export function finding(subject, spans) {
  const [standing, own] = [standingOut(subject), html("bdi", {}, excerpt(subject.text, 90))];
  const words = standing.length ? sourced(subject, spans, standing, own) : unsourced(subject, own);
  return html("p", { class: "cause-finding" }, words, standing.length > 0 && opposed(subject, standing[0]));
}

/**
 * Copied wording can hide one word that the source works against, such as a changed date.
 * @param {Subject} subject
 * @param {number} place
 */
function opposed(subject, place) {
  const words = wordsOf(subject).map(({ start, end, text }) => {
    const { alone, effects } = summed(subject.tokens.slice(start - subject.start, end - subject.start));
    return { text, lift: Math.max(alone[place], effects[place]) };
  });
  const [worst] = words.filter(({ text }) => /[\p{L}\p{N}]/u.test(text)).sort((a, b) => a.lift - b.lift);
  if (!worst || worst.lift > -OPPOSED) return null;
  return [` But span ${place + 1} works against `, html("bdi", {}, excerpt(worst.text)), "."];
}

/**
 * @param {Subject} subject
 * @param {Line[]} spans
 * @param {number[]} standing
 * @param {Child} own
 * @returns {Child[]}
 */
function sourced({ alone, effects }, spans, standing, own) {
  const names = standing
    .slice(0, MOST_NAMED)
    .map((place) => html("b", {}, `span ${place + 1}, `, html("bdi", {}, excerpt(spans[place].text))));
  const parts = standing.length > MOST_NAMED ? [...names, `${standing.length - MOST_NAMED} more`] : names;
  const listed = parts.flatMap((name, place) => [
    place > 0 && (place < parts.length - 1 ? ", " : " and "),
    name,
  ]);
  const [best] = standing;
  const isRepeated =
    standing.length > 1 && standing.some((place) => effects[place] < alone[place] * REPLACEABLE);
  return [
    own,
    " rests most on ",
    ...listed,
    `. Kept alone, span ${best + 1} ${alone[best] < 0 ? "lowers" : "lifts"} it by ${nats(alone[best])}. `,
    `Deleting that span ${effects[best] < 0 ? "lifts" : "lowers"} it by ${nats(effects[best])}.`,
    isRepeated && " These spans can stand in for one another, so deleting only one of them understates it.",
  ];
}

/**
 * @param {Subject} subject
 * @param {Child} own
 * @returns {Child[]}
 */
function unsourced({ alone }, own) {
  const isLiftedByMost = alone.filter((lift) => lift >= LARGE_LIFT).length > Math.max(1, alone.length / 2);
  return [
    html("b", {}, "No span stands out"),
    " for ",
    own,
    isLiftedByMost
      ? ". Most of them lift it a great deal, so they may all say it."
      : ". That is how an invented claim looks. So does what the model knew already, a loose paraphrase, " +
        "or something that the answer has said before.",
  ];
}

/**
 * The spans that stand out, and then those that lift it most.
 * @param {Subject} subject
 * @param {Line[]} spans
 * @param {((place: number) => Child) | null} [action]
 */
export function listing(subject, spans, action = null) {
  const standing = standingOut(subject);
  const byLift = [...spans.keys()].sort((a, b) => subject.alone[b] - subject.alone[a]);
  const rows = [...new Set([...standing, ...byLift])].slice(0, MOST_LISTED).map((place) => {
    const name = html("bdi", {}, spanName(spans, place));
    return [
      standing.includes(place) ? [html("b", {}, name), " stands out"] : name,
      signed(subject.alone[place], 1),
      signed(subject.effects[place], 1),
      ...(action ? [action(place)] : []),
    ];
  });
  const rest = spans.length - rows.length;
  return html(
    "div",
    { class: "stack is-tight source-table" },
    table(["Span", "Lift alone", "Loss if deleted", ...(action ? ["Test"] : [])], rows),
    rest > 0 && html("p", { class: "hint" }, `The grid has the other ${counted(rest, "span")}.`),
  );
}
