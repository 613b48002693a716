/**
 * The task "Compare two models on my texts", in which every variant scores the texts of one column.
 *
 * @import { Table } from "heatmap/pages/study-form/cases.js"
 * @import { Definition, Draft, FormPage, Setting } from "heatmap/pages/study-form/draft.js"
 * @typedef {Draft & { texts?: string }} ComparingDraft `texts` is the placeholder of that column.
 */
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { definitionOf, draftOf, fieldError } from "heatmap/pages/study-form/draft.js";

// A column with one of these names is taken to hold the texts, until the user chooses.
const LIKELY_COLUMN = /^(text|completion|response|output|answer)$/i;
const ONE_COLUMN = /^\{\{[^{}.[\]]+\}\}$/;

/**
 * A study that is run again with changes starts on this task, if that is what it does.
 * @param {FormPage} page
 * @returns {ComparingDraft | null}
 */
export function comparingDraft(page) {
  const { variants } = page.start;
  const texts = variants[0]?.continuation ?? "";
  if (variants.length < 2 || !ONE_COLUMN.test(texts) || variants.some((one) => one.continuation !== texts))
    return null;
  const start = { ...page.start, variants: variants.map(({ continuation, ...rest }) => rest) };
  return { ...draftOf({ ...page, start }), task: "compare", texts };
}

/**
 * @param {ComparingDraft} draft
 * @param {Setting[]} settings
 * @returns {Definition}
 */
export function comparingDefinition(draft, settings) {
  if (!draft.texts) throw fieldError("cases", "Add the texts to compare the models on.");
  const { variants } = definitionOf({ ...draft, labels: [] }, settings);
  // With no prompt, a text is read by itself.
  const scoring = variants.map(({ prompt, ...rest }) => ({
    ...rest,
    ...(prompt && { prompt }),
    continuation: draft.texts,
  }));
  return { variants: scoring };
}

/** @param {ComparingDraft} draft */
export function startComparing(draft) {
  const select = /** @type {HTMLSelectElement} */ (find("#texts"));
  select.addEventListener("input", () => {
    draft.texts = select.value;
  });
  return {
    /** It takes two variants to compare. */
    begin() {
      if (draft.variants.length < 2) find("#add-variant").click();
    },
    /** @param {Table | null} table */
    update(table) {
      const columns = table?.columns ?? [];
      if (columns.length && !columns.some((column) => draft.texts === `{{${column}}}`))
        draft.texts = `{{${columns.find((column) => LIKELY_COLUMN.test(column)) ?? columns[0]}}}`;
      const options = columns.map((column) =>
        html(
          "option",
          { value: `{{${column}}}`, selected: draft.texts === `{{${column}}}` },
          `The column “${column}”`,
        ),
      );
      setChildren(select, options.length ? options : html("option", { value: "" }, "Add the cases first"));
    },
  };
}
