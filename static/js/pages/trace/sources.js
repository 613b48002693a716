/**
 * What each sentence of the answer rests on: a grid of sentences by spans, and the prompt coloured for one.
 *
 * @import { Subject } from "heatmap/pages/trace/sources/findings.js"
 * @import { Line } from "heatmap/pages/trace/sources/lines.js"
 * @import { Measure } from "heatmap/pages/trace/sources/standing.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ spans: Line[], sentences: Subject[] }} Sources
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { dropdown, segmented, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { html, onWidthChange, setChildren } from "heatmap/lib/dom.js";
import { brief, clamp, counted, signed } from "heatmap/lib/numbers.js";
import { steppedScale, TONES } from "heatmap/lib/scales.js";
import { excerpt, fit, printable } from "heatmap/lib/tokens.js";
import { finding, listing, spanName } from "heatmap/pages/trace/sources/findings.js";
import { promptLines, SEVERAL_SENTENCES } from "heatmap/pages/trace/sources/lines.js";
import { createStretchPicker, readStretch, wordsOf } from "heatmap/pages/trace/sources/narrowing.js";
import { leads, MEASURES, standingOut, summed } from "heatmap/pages/trace/sources/standing.js";

const UNITS = ["message", "paragraph", "sentence", "word", "token"];
/** @type {Record<Measure, string>} */
const MEASURE_NAMES = { alone: "Lift alone", effects: "Loss if deleted" };
const SCALE = steppedScale("Lead over the other spans, in nats", TONES, [2, 4, 6, 9, 13, 20, 30], brief);
// With fewer spans than this, an unrelated one is hard to tell from a source.
const ENOUGH_SPANS = 3;
const NARROW_PIXELS = 600;
const CHARACTER_PIXELS = 7.5;
const CELL = { least: 48, most: 150 };

/** @param {string} text */
const oneLine = (text) => printable(text.trim().replace(/\s+/g, " "));

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount({ trace, selection, token, source, closed, text }) {
  const slot = createAnswerSlot(source.ask, closed);
  const element = html("div", { class: "stack" });
  const [headline, phrases, spanTable, stretches] = [0, 1, 2, 3].map(() => html("div"));
  const units = dropdown(
    "Split the prompt by",
    UNITS.map((unit) => [unit, unit]),
    (unit) => selection.set({ unit }),
  );
  const measures = segmented(
    "Measure",
    MEASURES.map((measure) => [measure, MEASURE_NAMES[measure]]),
    (measure) => selection.set({ measure }),
  );
  const grid = createGrid({
    label: "Sentences of the answer by spans of the prompt",
    onPick({ row, column }, how) {
      const sentence = slot.answer()?.sentences[row];
      if (sentence && row !== shownRow) selection.set({ token: sentence.start, narrow: null }, how);
      if (!how.isStep) grid.select({ row, column });
    },
  });
  let lines = promptLines(trace);
  let shownRow = 0;
  /** @type {Subject | undefined} The one whose words the phrase picker lists. */
  let listed;
  /** @type {ReturnType<typeof createStretchPicker> | undefined} */
  let phrasePicker;
  /** @type {ReturnType<typeof createStretchPicker> | undefined} */
  let stretchPicker;

  const measure = () => selection.choice("measure", MEASURES);
  const within = () => readStretch(selection.text("within"), { start: 0, end: trace.prompt_length });

  function query() {
    const stretch = within();
    const usual = lines.length > 1 || trace.window ? "paragraph" : "sentence";
    return {
      by: selection.choice("unit", UNITS, usual),
      within: stretch && `${stretch.start},${stretch.end}`,
    };
  }

  /** The selected sentence, or the phrase that it is narrowed to. @param {Sources} answer */
  function subjectOf({ sentences }) {
    const sentence = sentences[shownRow];
    const phrase = readStretch(selection.text("narrow"), sentence);
    if (!phrase) return sentence;
    const tokens = sentence.tokens.slice(phrase.start - sentence.start, phrase.end - sentence.start);
    return { ...phrase, ...summed(tokens), tokens, text: tokens.map((one) => one.text).join("") };
  }

  /** @param {Sources} answer */
  function drawGrid({ spans, sentences }) {
    const shown = measure();
    const [led, standing] = [sentences.map((one) => leads(one[shown])), sentences.map(standingOut)];
    const columns = element.clientWidth < NARROW_PIXELS ? 16 : 36;
    const labelWidth = CHARACTER_PIXELS * (columns + 1);
    const cellWidth = clamp((element.clientWidth - labelWidth) / spans.length, CELL.least, CELL.most);
    grid.draw({
      rows: sentences.length,
      columns: spans.length,
      cell: (row, column) => ({
        swatch: SCALE.swatch(led[row][column]),
        text: signed(sentences[row][shown][column], 1),
        isMarked: standing[row].includes(column),
      }),
      describe: (row, column) =>
        `${excerpt(sentences[row].text)} and span ${spanName(spans, column)}: ` +
        MEASURES.map(
          (one) => `${MEASURE_NAMES[one].toLowerCase()} ${signed(sentences[row][one][column], 2)}`,
        ).join(", "),
      rowLabel: (row) => fit(oneLine(sentences[row].text), columns),
      columnLabel: (column) => fit(oneLine(spans[column].text), Math.floor(cellWidth / CHARACTER_PIXELS) - 1),
      columnCaption: (column) => String(column + 1),
      rowLabelWidth: labelWidth,
      cellWidth: CELL.least,
      maxCellWidth: CELL.most,
      cellHeight: 30,
      followsRows: true,
    });
  }

  /** Test one span again, in smaller parts. @param {Line[]} spans */
  function splitAction(spans) {
    if (!trace.id || ["word", "token"].includes(query().by)) return null;
    return (/** @type {number} */ place) => {
      const { start, end, text } = spans[place];
      const smaller = query().by !== "sentence" && SEVERAL_SENTENCES.test(text) ? "sentence" : "word";
      const unit = text.trim().includes("\n") ? "paragraph" : smaller;
      const onclick = () => selection.set({ unit, within: `${start}-${end}` });
      const label = `Split span ${place + 1} by ${unit}`;
      return html(
        "button",
        { type: "button", class: "button is-small", "aria-label": label, onclick },
        "Split",
      );
    };
  }

  /** All that depends on the selected sentence. @param {Sources} answer */
  function follow(answer) {
    const { spans, sentences } = answer;
    // A token of the prompt leaves the sentence as it was.
    const row = sentences.findLastIndex(({ start }) => start <= token());
    if (row >= 0 || shownRow >= sentences.length) shownRow = Math.max(0, row);
    const [sentence, subject] = [sentences[shownRow], subjectOf(answer)];
    let strongest = grid.cursor().column;
    if (listed !== sentence) {
      const labels = { first: "Narrow it from", last: "Up to", reset: "Whole sentence" };
      phrasePicker = createStretchPicker(wordsOf(sentence), labels, (narrow) => selection.set({ narrow }));
      setChildren(phrases, phrasePicker.element);
      listed = sentence;
      strongest = standingOut(sentence)[0] ?? sentence.alone.indexOf(Math.max(...sentence.alone));
    }
    phrasePicker?.set(subject === sentence ? null : subject, sentence);
    stretchPicker?.set(within(), { start: spans[0].start, end: spans[spans.length - 1].end });
    setChildren(headline, finding(subject, spans));
    setChildren(spanTable, listing(subject, spans, splitAction(spans)));
    drawGrid(answer);
    grid.select({ row: shownRow, column: strongest });
    const led = leads(subject[measure()]);
    const painted = spans.map(({ start, end }, place) => ({ start, end, swatch: SCALE.swatch(led[place]) }));
    const own = { start: subject.start, end: subject.end, swatch: "unknown", isMarked: true };
    text.paint({ name: "Sources", legend: legend(SCALE), spans: [...painted, own] });
  }

  /** @param {Sources} answer */
  function draw(answer) {
    const { spans, sentences } = answer;
    const sourced = sentences.filter((sentence) => standingOut(sentence).length).length;
    const typed = spans.filter(({ start, end }) =>
      lines.some((line) => line.start < end && start < line.end),
    );
    follow(answer);
    return html(
      "div",
      { class: "stack" },
      toolbar(
        html(
          "p",
          { class: "hint" },
          `A span stands out, and is ringed, for ${sourced} of ${counted(sentences.length, "sentence")}. `,
          sentences.length > 1 && "Select a row to see that sentence.",
        ),
        measures.element,
      ),
      grid.element,
      headline,
      phrases,
      spanTable,
      html(
        "p",
        { class: "hint" },
        "The numbers are in nats: 2.3 is a factor of 10. They show what a sentence leans on, and not whether it " +
          "is true. Copied wording counts too, so narrow a sentence to the name or number that matters.",
        typed.length < ENOUGH_SPANS && " With so few spans, there is little to judge each one against.",
      ),
    );
  }

  function drawStretches() {
    if (lines.length < 2 || !trace.id) return;
    const labels = { first: "Test the lines from", last: "To", reset: "All but the last" };
    stretchPicker = createStretchPicker(lines, labels, (within) => selection.set({ within }));
    stretchPicker.set(within(), { start: 0, end: lines[lines.length - 1].start });
    setChildren(stretches, stretchPicker.element);
  }

  function update() {
    units.set(query().by);
    measures.set(measure());
    if (!slot.ask("sources", query(), draw, follow)) return;
    drawStretches();
    text.paint(null);
  }

  // The page may hold only a window of a long prompt.
  if (trace.window)
    source.allTokens().then(
      (tokens) => {
        lines = tokens.length ? promptLines(trace, tokens) : lines;
        drawStretches();
      },
      () => {},
    );
  onWidthChange(element, () => {
    const answer = slot.answer();
    if (answer) follow(answer);
  });
  setChildren(element, slot.element, html("div", { class: "row source-scope" }, units.element, stretches));
  return {
    element,
    update,
    figures() {
      const answer = slot.answer();
      if (!answer) return [];
      const subject = subjectOf(answer);
      drawGrid(answer);
      return [
        {
          name: "Sentences by spans",
          title: `${MEASURE_NAMES[measure()]} of each ${query().by} of the prompt, for each sentence of the answer`,
          scale: SCALE,
          pictures: [grid.snapshot()],
        },
        {
          name: "One sentence’s sources",
          title: `What ${excerpt(subject.text)} rests on`,
          pictures: [
            finding(subject, answer.spans),
            legend(SCALE),
            text.snapshot(),
            listing(subject, answer.spans),
          ],
        },
      ];
    },
  };
}
