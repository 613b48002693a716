/**
 * Where a study's rows come from: the API, or the page itself in an offline file.
 *
 * @import { Row, RowsQuery, StudySource } from "heatmap/pages/study/types.js"
 */
import { get, sendOnce } from "heatmap/lib/http.js";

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
  for (const row of rows) if (row.predicted !== null) predictions[row.case].add(row.predicted);

  /** @param {RowsQuery} query @param {Row} row */
  function matches({ failed, disagree, q = "", ...query }, row) {
    const keys = /** @type {const} */ (["variant", "correct", "expected", "predicted"]);
    return (
      keys.every((key) => query[key] === undefined || query[key] === row[key]) &&
      (!failed || row.error !== null) &&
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
  const key = /** @type {"case" | "margin" | "coverage" | "perplexity"} */ (order.replace("-", ""));
  const sign = order.startsWith("-") ? -1 : 1;
  return (a, b) =>
    Number(a[key] === null) - Number(b[key] === null) ||
    sign * (Number(a[key]) - Number(b[key])) ||
    a.case - b.case ||
    a.variant - b.variant;
}
