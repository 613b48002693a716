/**
 * The controls above the table of rows, and the query that the URL stands for.
 *
 * @import { Option } from "heatmap/components/controls.js"
 * @import { Context, RowsQuery } from "heatmap/pages/study/types.js"
 */
import { dropdown } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { printable } from "heatmap/lib/tokens.js";

const TYPING_PAUSE_MS = 250;
export const NO_FILTERS = { q: null, show: null, variant: null, expected: null, predicted: null, page: null };
/** @type {Record<string, { name: string, query: Partial<RowsQuery> }>} */
const KINDS = {
  wrong: { name: "Wrong", query: { correct: false } },
  right: { name: "Right", query: { correct: true } },
  unanswered: { name: "No answer", query: { has_answer: false } },
  cut: { name: "Wrong, and out of tokens", query: { correct: false, is_cut_off: true } },
  disagree: { name: "Variants disagree", query: { disagree: true } },
  failed: { name: "Failed", query: { failed: true } },
};

/** @param {Context} context */
export function createFilters({ study, selection }) {
  const { variants } = study.summary;
  const [isScored, isCompared] = [study.expected !== null, variants.length > 1];
  const kinds = [
    ...(isScored ? ["wrong", "right"] : []),
    ...(study.answer === null ? [] : ["unanswered", ...(isScored ? ["cut"] : [])]),
    ...(isCompared && (isScored || study.labels.length) ? ["disagree"] : []),
    "failed",
  ];
  /** @type {Option[]} */
  const labels = study.labels.map(([name]) => [name, printable(name)]);
  /** @type {Record<string, [name: string, options: Option[]]>} */
  const offered = {
    show: ["Show", kinds.map((kind) => [kind, KINDS[kind].name])],
    variant: ["Variant", isCompared ? variants.map(({ name }, index) => [index, printable(name)]) : []],
    expected: ["Expected", isScored ? labels : []],
    predicted: ["Chosen", labels],
  };
  const dropdowns = Object.entries(offered)
    .filter(([, [, options]]) => options.length)
    .map(([key, [name, options]]) => ({
      key,
      ...dropdown(name, [["", "All"], ...options], (value) =>
        selection.set({ [key]: value || null, page: null }),
      ),
    }));
  let typing = 0;
  const search = html("input", {
    type: "search",
    placeholder: "Search the cases",
    "aria-label": "Search the cases",
    maxlength: 200,
    autocomplete: "off",
  });
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = 0;
      selection.set({ q: search.value || null, page: null }, { isStep: true });
    }, TYPING_PAUSE_MS);
  });

  /** @param {string} key */
  const chosen = (key) => offered[key][1].find(([value]) => String(value) === selection.text(key))?.[0];

  return {
    element: html(
      "div",
      { class: "row row-filters" },
      search,
      dropdowns.map(({ element }) => element),
    ),
    update() {
      for (const { key, set } of dropdowns) set(chosen(key) ?? "");
      if (!typing) search.value = selection.text("q") ?? "";
    },
    /** @returns {Partial<RowsQuery>} */
    query: () => ({
      ...KINDS[chosen("show") ?? ""]?.query,
      ...Object.fromEntries(["variant", "expected", "predicted"].map((key) => [key, chosen(key)])),
      q: selection.text("q")?.trim() || undefined,
    }),
  };
}
