/**
 * The answers that the samples from one step gave: in a sentence, and as rows that each open an example.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Group, Outcomes } from "heatmap/pages/trace/outcomes/search.js"
 */
import { html, svg } from "heatmap/lib/dom.js";
import { counted } from "heatmap/lib/numbers.js";
import { fit, printable } from "heatmap/lib/tokens.js";

const NAMED = 3;
const LISTED = 6;

/** A share of a few samples has no decimals to speak of. @param {number} share */
export function wholePercent(share) {
  const value = Math.round(share * 100);
  return value === 0 && share > 0 ? "<1%" : value === 100 && share < 1 ? ">99%" : `${value}%`;
}

/** @param {[number, number]} interval */
export const spread = ([low, high]) => `${Math.floor(low * 100)}–${Math.ceil(high * 100)}%`;

/**
 * @param {string | null} answer
 * @param {number} [columns]
 */
export function shortName(answer, columns = 40) {
  return fit(answer === null ? "No answer" : printable(answer).replace(/\n/g, "↵"), columns);
}

/** @param {string | null} answer */
export function named(answer) {
  if (answer === null) return html("i", {}, "no answer");
  // Beside a count, a bare number or a phrase would be hard to tell from it.
  return html(
    "b",
    {},
    html("bdi", {}, /^\p{L}+$/u.test(answer) ? shortName(answer) : `“${shortName(answer)}”`),
  );
}

/**
 * Such as "Canberra 28 of 32, Sydney 3, Melbourne 1."
 * @param {Group[]} groups
 * @param {number} samples
 * @returns {Child[]}
 */
export function tally(groups, samples) {
  if (groups.length === samples && samples > NAMED + 1) return [`No two of the ${samples} samples agree.`];
  const first = groups.length > NAMED + 1 ? groups.slice(0, NAMED).filter(({ count }) => count > 1) : groups;
  const rest = groups.slice(first.length);
  const others = counted(rest.filter(({ key }) => key !== null).length, "other answer");
  const none = rest.find(({ key }) => key === null);
  return [
    ...first.flatMap(({ answer, count }, place) => [
      place > 0 && ", ",
      answer === null && !place ? html("i", {}, "No answer") : named(answer),
      place ? ` ${count}` : ` ${count} of ${samples}`,
    ]),
    ...(none ? [", ", named(null), ` ${none.count}`] : []),
    rest.length ? `, and ${others}.` : ".",
  ];
}

/** The largest groups, and the trace's own. @param {Group[]} groups @param {string | null} key */
export const listed = (groups, key) => groups.filter((group, place) => place < LISTED || group.key === key);

/**
 * @param {Group[]} groups
 * @param {Outcomes} outcomes
 * @param {((group: Group) => void) | null} onOpen Makes an example into a trace.
 */
export function groupList(groups, { key, samples }, onOpen) {
  /** @param {number} share */
  const at = (share) => `${share * 100}%`;
  /** @param {Group} group */
  function row(group) {
    const { answer, count, interval, seeds, example } = group;
    const summary = html(
      "summary",
      {},
      html(
        "span",
        { class: "outcome-name" },
        html("bdi", {}, shortName(answer, 120)),
        group.key === key && html("span", { class: "hint" }, " this trace"),
      ),
      svg(
        "svg",
        { class: "outcome-bar", height: 14, "aria-hidden": "true" },
        svg("rect", { class: "fill tone-4", width: at(count / samples), height: 14, rx: 2 }),
        svg("line", { x1: at(interval[0]), x2: at(interval[1]), y1: 7, y2: 7 }),
      ),
      html("span", { class: "outcome-count" }, `${count} of ${samples}`),
      html("span", { class: "outcome-interval hint" }, spread(interval)),
    );
    const opener =
      onOpen &&
      html(
        "button",
        { type: "button", class: "button is-small", onclick: () => onOpen(group) },
        "Open as a trace",
      );
    const body = html(
      "div",
      { class: "stack is-tight" },
      html("blockquote", { dir: "auto", tabindex: 0 }, example || html("i", {}, "The sample has no text.")),
      html(
        "div",
        { class: "row" },
        opener,
        html("span", { class: "hint" }, `An example, with seed ${seeds[0]}.`),
      ),
    );
    return html("details", { class: "outcome" }, summary, body);
  }

  const first = listed(groups, key);
  const rest = groups.filter((group) => !first.includes(group));
  const more =
    rest.length > 0 &&
    html("details", { class: "outcome-rest" }, html("summary", {}, `${rest.length} more`), rest.map(row));
  return html("div", { class: "outcome-list" }, first.map(row), more);
}
