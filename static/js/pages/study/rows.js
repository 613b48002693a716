/**
 * The table of rows. It holds one page of them, so its cost does not grow with the study.
 *
 * @import { Column } from "heatmap/pages/study/columns.js"
 * @import { Context, Panel, Row } from "heatmap/pages/study/types.js"
 */
import { ruleInWords } from "heatmap/components/answer-rule.js";
import { about, toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { createSlot, placeholder } from "heatmap/components/slot.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { counted, whole } from "heatmap/lib/numbers.js";
import { COLOUR_MODES } from "heatmap/lib/scales.js";
import { printable } from "heatmap/lib/tokens.js";
import { columnsOf, worstOrder } from "heatmap/pages/study/columns.js";
import { createFilters, NO_FILTERS } from "heatmap/pages/study/filters.js";
import { createOpener } from "heatmap/pages/study/opener.js";

const PAGE_SIZE = 50;
const MOST_PAGES = 100_000;

/** @param {string} order */
const reversed = (order) => (order.startsWith("-") ? order.slice(1) : `-${order}`);

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createRows(context) {
  const { study, source, selection } = context;
  const { naming, measured } = columnsOf(study);
  const columns = [...naming, ...measured];
  const orders = columns.flatMap(({ order }) => (order ? [order, reversed(order)] : []));
  const filters = createFilters(context);
  const heads = columns.map(head);
  const body = html("tbody");
  const last =
    source.open && html("th", { scope: "col" }, html("span", { class: "visually-hidden" }, "Trace"));
  const table = html(
    "table",
    { class: "table study-rows" },
    html("thead", {}, html("tr", {}, heads, last)),
    body,
  );
  const [earlier, later] = [turner("Previous", -1), turner("Next", 1)];
  const [count, place] = [html("span", { class: "hint", role: "status" }), html("span")];
  const pager = html("nav", { class: "row pager", "aria-label": "Pages of rows" }, earlier, place, later);
  const content = html("div", { class: "stack" }, table, pager);
  const slot = createSlot();
  const element = html(
    "div",
    { class: "stack" },
    toolbar(filters.element, count),
    key(context),
    slot.element,
  );
  /** @type {Map<string, HTMLElement>} A row never changes, so one that stays on the page keeps its state. */
  let drawn = new Map();
  let [asked, version] = ["", ""];

  const order = () => selection.choice("order", orders, worstOrder(study));
  const page = () => selection.index("page", MOST_PAGES) || 1;

  /** @param {Column} column */
  function head({ id, name, order: first, isNumber }) {
    const onclick = () =>
      selection.set({ order: order() === first ? reversed(first) : String(first), page: null });
    const label = first ? html("button", { type: "button", onclick }, name) : name;
    return html("th", { scope: "col", class: `is-${id}${isNumber ? " is-number" : ""}` }, label);
  }

  /** @param {string} name @param {number} step */
  function turner(name, step) {
    function onclick() {
      selection.set({ page: page() + step > 1 ? page() + step : null });
      element.scrollIntoView();
    }
    return html("button", { type: "button", class: "button is-small", onclick }, name);
  }

  /** @param {Row} row */
  function line(row) {
    /** @param {Column} column */
    const cell = ({ id, name, cell, isNumber }) =>
      html("td", { class: `is-${id}${isNumber ? " is-number" : ""}`, "data-name": name }, cell(row));
    const failure =
      row.error &&
      html("td", { class: "is-failure field-error", colspan: measured.length }, row.error.message);
    const element = html("tr", {}, naming.map(cell), failure ?? measured.map(cell));
    const { open } = source;
    if (open && row.error) element.append(html("td"));
    else if (open) {
      const name = `Open case ${row.case + 1} under ${study.summary.variants[row.variant].name} as a trace`;
      const opener = createOpener("Open", name, async () => (await open(row)).url);
      element.firstElementChild?.append(opener.failure);
      element.append(html("td", { class: "is-opener" }, opener.button));
    }
    return element;
  }

  /** @param {{ count: number, results: Row[] }} found */
  function draw({ count: total, results }) {
    const pages = Math.max(1, Math.ceil(total / PAGE_SIZE));
    if (page() > pages) selection.set({ page: pages > 1 ? pages : null }, { isStep: true });
    count.textContent = counted(total, "row");
    place.textContent = `Page ${whole(page())} of ${whole(pages)}`;
    [earlier.disabled, later.disabled, pager.hidden] = [page() === 1, page() >= pages, pages === 1];
    drawn = new Map(
      results.map((row) => [
        `${row.case}.${row.variant}`,
        drawn.get(`${row.case}.${row.variant}`) ?? line(row),
      ]),
    );
    const [lines, focused] = [[...drawn.values()], document.activeElement];
    if (lines.length !== body.children.length || lines.some((one, at) => one !== body.children[at])) {
      setChildren(body, lines);
      if (focused instanceof HTMLElement && body.contains(focused)) focused.focus({ preventScroll: true });
    }
    return total ? content : nothing();
  }

  function nothing() {
    if (Object.values(filters.query()).every((value) => value === undefined)) {
      return placeholder(study.is_running ? "Rows appear here as they are done." : "No row was run.");
    }
    const note = placeholder("No row matches.");
    note.append(
      html(
        "button",
        { type: "button", class: "button is-small", onclick: () => selection.set(NO_FILTERS) },
        "Show all rows",
      ),
    );
    return note;
  }

  function update() {
    filters.update();
    columns.forEach(({ order: first }, at) => {
      const isOrdered = first === order() || first === reversed(order());
      heads[at].ariaSort = isOrdered ? (order().startsWith("-") ? "descending" : "ascending") : null;
    });
    const query = { ...filters.query(), order: order(), offset: (page() - 1) * PAGE_SIZE, limit: PAGE_SIZE };
    const [key, done] = [JSON.stringify(query), String(study.summary.variants.map(({ rows }) => rows))];
    if (key === asked && done === version) return;
    // The margins' bars are drawn to the widest margin so far.
    if (done !== version && !study.is_running) drawn.clear();
    [asked, version] = [key, done];
    slot.load(
      async (waiting) => {
        const found = await source.rows(query, waiting);
        waiting.signal.throwIfAborted();
        return draw(found);
      },
      { isQuiet: content.isConnected },
    );
  }

  return { element, update };
}

/**
 * @param {string} rule
 * @param {string | null} match
 */
function grading(rule, match) {
  const how =
    rule === "number"
      ? "has the expected value"
      : `${match === "contains" ? "contains" : "is"} the expected text`;
  return about(
    `The answer is ${printable(ruleInWords(rule))}.${match ? ` It is right if it ${how}.` : ""}`,
    "Reasoning is left out, and so are letter case, surrounding spaces and end punctuation. The probability is " +
      "the model’s own for the answer’s tokens, given what it wrote before them. The likeliest wrong answers come first.",
  );
}

/** @param {Context} context What the table's colours or numbers mean. */
function key({ study }) {
  if (!study.labels.length) {
    const colours = legend(COLOUR_MODES.probability.scale, { from: "Likely", to: "Surprising" });
    return study.answer === null ? colours : toolbar(grading(study.answer, study.match), colours);
  }
  return about(
    "A percentage is the chance that the model writes that label next.",
    "The chosen label is the likeliest one. The margin says how far the right label is ahead of its best rival, " +
      "as a difference of natural logarithms: +0.7 is twice as likely, +2.3 is 10 times as likely, and below 0 the " +
      "row is wrong. Coverage is the probability of all your labels together. If it is low, the model would rather " +
      "write the top token. Select a case to see all its columns and labels.",
  );
}
