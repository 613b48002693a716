/**
 * Where a study's rows come from: the API, or the page itself in an offline file.
 *
 * @import { Row, RowsQuery, StudySource } from "heatmap/pages/study/types.js"
 */
import { get, sendOnce } from "heatmap/lib/http.js";

/** @type {((row: Row) => number | boolean | null)[]} For generated rows, which alone the page orders so. */
const WORST_FIRST = [
  ({ correct }) => correct,
  ({ correct, probability }) => probability && (correct === false ? -probability : probability),
  ({ perplexity }) => perplexity && -perplexity,
];

/** @param {object} query */
function search(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
}

/**
 * @param {string} api
 * @param {{ isReadOnly: boolean }} options
 * @returns {StudySource}
 */
export function apiSource(api, { isReadOnly }) {
  return {
    rows: (query, waiting) => get(`${api}rows/?${search({ ...query, abridge: true })}`, waiting),
    open: isReadOnly ? null : (row) => sendOnce(`${api}rows/${row.case}/${row.variant}/trace/`, {}),
    mean: (route, query, waiting) => get(`${api}${route}/?${search(query)}`, waiting),
  };
}

/**
 * It filters and orders as `rows/` does.
 * @param {{ columns: string[], cases: string[][], rows: Row[] }} inlined
 * @returns {StudySource}
 */
export function inlineSource({ columns, cases, rows }) {
  const texts = cases.map((cells) => cells.join("\n").toLowerCase());
  const predictions = cases.map(() => new Set());
  for (const { case: index, predicted, correct } of rows)
    if ((predicted ?? correct) !== null) predictions[index].add(predicted ?? correct);

  /** @param {RowsQuery} query @param {Row} row */
  function matches({ failed, has_answer, disagree, q = "", ...query }, row) {
    const keys = /** @type {const} */ (["variant", "correct", "expected", "predicted", "is_cut_off"]);
    return (
      keys.every((key) => query[key] === undefined || query[key] === row[key]) &&
      (!failed || row.error !== null) &&
      (has_answer === undefined || (row.error === null && has_answer === (row.answer !== null))) &&
      (!disagree || predictions[row.case].size > 1) &&
      q
        .toLowerCase()
        .split(/\s+/)
        .every((word) => texts[row.case].includes(word))
    );
  }

  /** @param {Row} row */
  function withCells(row) {
    return {
      ...row,
      cells: Object.fromEntries(columns.map((name, place) => [name, cases[row.case][place]])),
    };
  }

  return {
    async rows(query) {
      const found = rows.filter((row) => matches(query, row)).sort(inOrder(query.order));
      return {
        count: found.length,
        results: found.slice(query.offset, query.offset + query.limit).map(withCells),
      };
    },
    open: null,
    mean: null,
  };
}

/**
 * Rows with no value come last, whichever the direction.
 * @param {string} order
 * @returns {(a: Row, b: Row) => number}
 */
function inOrder(order) {
  const name = /** @type {"case" | "margin" | "coverage" | "perplexity" | "probability" | "worst"} */ (
    order.replace("-", "")
  );
  const keys = name === "worst" ? WORST_FIRST : [(/** @type {Row} */ row) => row[name]];
  const sign = order.startsWith("-") ? -1 : 1;
  return (a, b) =>
    keys
      .map(
        (key) =>
          Number(key(a) === null) - Number(key(b) === null) || sign * (Number(key(a)) - Number(key(b))),
      )
      .find(Boolean) ||
    a.case - b.case ||
    a.variant - b.variant;
}
