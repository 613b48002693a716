/**
 * Which words caused the token: what deleting each span does to it, drawn on the trace's own text.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Query } from "heatmap/lib/sources.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Alternative, Panel } from "heatmap/pages/trace/why.js"
 * @import { Span, Unit } from "heatmap/pages/trace/why/spans.js"
 */

import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, dropdown, segmented } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { bar, table } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { asLikely, asLikelyAs, chance, range, signed, times } from "heatmap/lib/numbers.js";
import { roundDivergingScale } from "heatmap/lib/scales.js";
import { excerpt, quoted } from "heatmap/lib/tokens.js";
import { capitalised } from "heatmap/lib/wording.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";
import {
  finestUnit,
  isSplittable,
  leading,
  NOTABLE,
  ranked,
  UNITS,
  weight,
} from "heatmap/pages/trace/why/spans.js";
import { mountWithRival } from "heatmap/pages/trace/why.js";

const LISTED = { prompt: 5, other: 3 };
const BAR_LENGTH = 120;
const LONGEST_PHRASE = 12;

/** Such as "28 to 1". @param {number} nats */
function odds(nats) {
  const factor = times(nats).replace(" times", "");
  return nats < 0 ? `1 to ${factor}` : `${factor} to 1`;
}

/** @param {ViewContext} context */
export const mount = (context) => mountWithRival(context, createWords);

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @returns {Panel}
 */
function createWords(context, alternative) {
  const { trace, selection, token, source, closed, text } = context;
  const runner = createRunner(context);
  const units = segmented(
    "Delete each",
    UNITS.map((unit) => [unit, capitalised(unit)]),
    (by) => selection.set({ by, split: null }),
  );
  const phrases = html("div");
  const slot = createAnswerSlot(measureSpans, closed);
  /** @type {ReturnType<typeof dropdown> | undefined} */
  let phrasePicker;
  let phrasesFor = "";

  const hasRival = () => alternative.id() !== null;
  const measureName = () => (hasRival() ? "Effect" : "Support");

  /** Where the explained phrase ends. It is kept with its start, so that it lapses with the selection. */
  function end() {
    const [start, last] = (selection.text("phrase") ?? "").split("-").map(Number);
    const holds = start === token() && last > start && last <= trace.tokens.length;
    return holds && alternative.id() === null ? last : token() + 1;
  }

  /** The stretch that is shown in a finer unit than the rest. */
  function split() {
    const [, start, last, by] = /^(\d+)-(\d+)-(word|sentence)$/.exec(selection.text("split") ?? "") ?? [];
    const holds = by && Number(start) < Number(last) && Number(last) <= token();
    return holds ? { start: Number(start), end: Number(last), by: /** @type {Unit} */ (by) } : null;
  }

  /** @param {number} last */
  const textUpTo = (last) =>
    trace.tokens
      .slice(token(), last)
      .map((piece) => piece.text)
      .join("");
  const subject = () => (end() > token() + 1 ? excerpt(textUpTo(end())) : quoted(trace.tokens[token()]));

  /** @param {Span} span */
  function splitUp({ start, end, by }) {
    const finer = by === "message" ? finestUnit(trace, token(), { start, end }) : "word";
    selection.set({ split: `${start}-${end}-${finer === "word" ? finer : "sentence"}` });
  }

  /** @param {Span} span The measure with this span deleted, as the reader knows it. */
  function without({ effect }) {
    const measure = (slot.answer()?.total ?? 0) - effect;
    return alternative.id() === null ? chance(measure) : odds(measure);
  }

  /** @param {Span[]} spans */
  function finding(spans) {
    const named = leading(spans);
    const own = end() > token() + 1 ? subject() : chip(trace.tokens[token()]);
    const [first, rival, total] = [named[0], alternative.piece(), slot.answer()?.total ?? 0];
    if (!first) return ["No ", spans[0]?.by ?? "part", " before ", own, " supports it by itself."];
    const names = named.map((span) => html("b", {}, html("bdi", {}, excerpt(span.text))));
    const listed = names.flatMap((name, place) => [
      place > 0 && (place < names.length - 1 ? ", " : " and "),
      name,
    ]);
    return [
      ...listed,
      names.length > 1 ? " support " : " supports ",
      own,
      ...(rival ? [" over ", chip(rival)] : []),
      " most. ",
      ...(rival ? [`It is ${asLikelyAs(total)} `, chip(rival), ". "] : []),
      "Without ",
      html("bdi", {}, excerpt(first.text)),
      rival
        ? `, it is ${asLikely(total - first.effect)}.`
        : `, its probability falls from ${chance(total)} to ${without(first)}.`,
    ];
  }

  /**
   * @param {string} title
   * @param {Span[]} spans
   * @param {number} largest
   * @param {boolean} hasActions
   */
  function listing(title, spans, largest, hasActions) {
    /** @param {string} name @param {Span} span @param {() => void} onclick */
    const action = (name, span, onclick) =>
      html(
        "button",
        { type: "button", class: "button is-small", onclick, "aria-label": `${name}: ${span.text.trim()}` },
        name,
      );
    const rows = spans.map((span) => [
      html("bdi", {}, excerpt(span.text)),
      [
        signed(hasRival() ? span.effect : span.support, 2),
        bar(weight(span) / largest, { isSigned: true, length: BAR_LENGTH }),
      ],
      without(span),
      ...(hasActions
        ? [
            html(
              "span",
              { class: "span-actions" },
              isSplittable(span) && action("Split", span, () => splitUp(span)),
              source.derive &&
                action("Run without this", span, () =>
                  runner.compare("without", {
                    start: span.start,
                    end: span.end,
                    token: token(),
                    ...(end() > token() + 1 && { phrase_end: end() }),
                  }),
                ),
            ),
          ]
        : []),
    ]);
    const heads = [title, measureName(), "Without it", ...(hasActions ? ["Test"] : [])];
    return spans.length > 0 && table(heads, rows);
  }

  /** @param {boolean} hasActions A figure has none. */
  function describe(hasActions) {
    const spans = slot.answer()?.spans ?? [];
    const prompt = spans.filter(({ start }) => start < trace.prompt_length);
    const output = spans.filter(({ start }) => start >= trace.prompt_length);
    const largest = Math.max(NOTABLE, ...spans.map((span) => Math.abs(weight(span))));
    const scale = roundDivergingScale(`${measureName()} of a span, in nats`, largest);
    return {
      scale,
      key: legend(scale, { from: "Works against it", to: "Supports it" }),
      finding: html("p", { class: "cause-finding" }, finding(spans)),
      tables: html(
        "div",
        { class: "stack span-tables" },
        listing("In the prompt", ranked(prompt, LISTED.prompt), largest, hasActions),
        listing("In the model’s own text", ranked(output, LISTED.other), largest, hasActions),
      ),
    };
  }

  /** @param {{ spans: Span[] }} answer */
  function draw({ spans }) {
    const { scale, key, finding, tables } = describe(!!source.derive || spans.some(isSplittable));
    const painted = spans.map((span) => ({
      start: span.start,
      end: span.end,
      swatch: scale.swatch(weight(span)),
    }));
    text.paint({ name: measureName(), legend: key, spans: painted });
    /** @param {number} index */
    function onClick(index) {
      const span = spans.find(({ start, end }) => start <= index && index < end);
      const splits = span !== undefined && index < trace.prompt_length && isSplittable(span);
      if (splits) splitUp(span);
      return splits;
    }
    const hint = `Click a ${spans.find(isSplittable)?.by} of the prompt to split it.`;
    text.takeClicks(spans.some(isSplittable) ? { hint, onClick } : null);
    if (!spans.length) return html("p", { class: "cause-finding" }, "Nothing before it can be deleted.");
    const caution = [
      `${measureName()} is on a scale where 1 is a factor of 2.7. Each ${spans[0].by} is deleted by itself, so ` +
        "two that say the same thing can each seem not to matter.",
      hasRival() && " “Without it” gives the token’s odds against its rival.",
      !hasRival() &&
        spans.some(({ support }) => support == null) &&
        " Where support is unknown, a row is ranked by how far the token falls without it.",
    ];
    return html(
      "div",
      { class: "stack" },
      finding,
      tables,
      runner.element,
      html("p", { class: "hint" }, caution),
    );
  }

  function drawPhrases() {
    const ends = range(token() + 2, Math.min(token() + LONGEST_PHRASE, trace.tokens.length) + 1).filter(
      (last) => trace.tokens[last - 1].text && !trace.tokens[last - 1].special,
    );
    phrasePicker = dropdown(
      "Explain",
      [
        [token() + 1, "this token"],
        ...ends.map((last) => /** @type {[number, string]} */ ([last, excerpt(textUpTo(last))])),
      ],
      (last) => selection.set({ phrase: Number(last) > token() + 1 && `${token()}-${last}` }),
    );
    setChildren(phrases, ends.length > 0 && alternative.id() === null && phrasePicker.element);
  }

  const unit = () => selection.choice("by", UNITS, finestUnit(trace, token()));

  /** @param {string} route @param {Query} _question @param {Waiting} waiting */
  async function measureSpans(route, _question, waiting) {
    const query = {
      token: token(),
      end: end() > token() + 1 ? end() : null,
      versus_token_id: alternative.id(),
    };
    const part = split();
    /** @type {(by: Unit, within?: string) => Promise<{ total: number, spans: Span[] }>} */
    const ask = async (by, within) => {
      const { total, spans } = await source.ask(route, { ...query, by, within }, waiting);
      const measured = spans.filter((/** @type {Span} */ span) => span.effect !== null);
      return { total, spans: measured.map((/** @type {Span} */ span) => ({ ...span, by })) };
    };
    const whole = await ask(unit());
    const finer = part ? (await ask(part.by, `${part.start},${part.end}`)).spans : [];
    const others = whole.spans.filter(({ start, end }) => !part || end <= part.start || start >= part.end);
    return { total: whole.total, spans: [...others, ...finer].sort((a, b) => a.start - b.start) };
  }

  function update() {
    units.set(unit());
    // Drawn again only for another token, or the list would lose the keyboard's focus.
    if (phrasesFor !== `${token()} ${alternative.id()}`) drawPhrases();
    phrasesFor = `${token()} ${alternative.id()}`;
    phrasePicker?.set(end());
    // All that the measuring and the drawing depend on.
    const state = JSON.stringify([
      token(),
      unit(),
      end(),
      split(),
      alternative.id(),
      alternative.piece()?.token,
    ]);
    const isNew = slot.ask("influence", { state }, draw, () => {});
    if (!isNew) return;
    text.paint(null);
    text.takeClicks(null);
  }

  const controls = html(
    "div",
    { class: "row" },
    html("div", { class: "control" }, html("span", {}, "Delete each"), units.element),
    phrases,
  );
  return {
    element: html("div", { class: "stack" }, controls, slot.element),
    update,
    figure() {
      if (!slot.answer()) return null;
      const { key, finding, tables } = describe(false);
      return {
        name: "Which words",
        title: hasRival()
          ? `The effect on ${subject()} of deleting each ${unit()} before it`
          : `How much each ${unit()} before ${subject()} supports it`,
        pictures: [finding, key, text.snapshot(), tables],
      };
    },
  };
}
