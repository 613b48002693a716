/**
 * The task "Grade written answers": the column with the right answer, and how a reply's own is found.
 *
 * @import { Table } from "heatmap/pages/study-form/cases.js"
 * @import { Draft } from "heatmap/pages/study-form/draft.js"
 */
import { answerRuleInput } from "heatmap/components/answer-rule.js";
import { checkbox } from "heatmap/components/controls.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";

// A column with one of these names is taken to hold the right answer, until the user chooses.
const LIKELY_COLUMN = /^(expected|answer|gold|target|solution|result|label)$/i;
const NUMBER = /^\s*[-−]?[$€£]?[\d,]*\.?\d+\s*$/;

/**
 * @param {Draft} draft
 * @param {() => void} onEdit
 */
export function startGrading(draft, onEdit) {
  draft.grading ??= { expected: null, answer: "text", contains: false, isChosen: false };
  const { grading } = draft;
  const select = /** @type {HTMLSelectElement} */ (find("#right-answer"));
  const rule = answerRuleInput({
    value: grading.answer,
    onChange: (answer) => choose({ answer }),
  });
  const contains = checkbox("Count it as right if it contains the right answer", (isOn) =>
    choose({ contains: isOn }),
  );
  /** @type {Table | null} */
  let table = null;

  /** @param {Partial<typeof grading>} changes */
  function choose(changes) {
    Object.assign(grading, changes, { isChosen: true });
    contains.element.hidden = grading.answer === "number";
    onEdit();
  }

  /** Until the user chooses a rule, a column of numbers is compared by value. */
  function suggestRule() {
    const cells = table?.cases.map((one) => one[grading.expected?.slice(2, -2) ?? ""]).filter(Boolean) ?? [];
    if (cells.length && !grading.isChosen) {
      grading.answer = cells.every((cell) => NUMBER.test(cell)) ? "number" : "text";
      rule.set(grading.answer);
    }
    contains.element.hidden = grading.answer === "number";
  }

  select.addEventListener("input", () => {
    grading.expected = select.value;
    suggestRule();
  });
  contains.set(grading.contains);
  find("#answer-rule").append(rule.element, contains.element);

  /** @param {Table | null} read */
  function update(read) {
    table = read;
    const columns = table?.columns ?? [];
    const options = new Map(columns.map((column) => [`{{${column}}}`, `The column “${column}”`]));
    options.set("", "No column: I have no right answers");
    const isGone = !grading.isChosen && !options.has(grading.expected ?? "");
    if (columns.length && (grading.expected === null || isGone))
      grading.expected = `{{${columns.find((column) => LIKELY_COLUMN.test(column)) ?? columns.at(-1)}}}`;
    if (grading.expected && !options.has(grading.expected)) options.set(grading.expected, grading.expected);
    setChildren(
      select,
      [...options].map(([value, text]) =>
        html("option", { value, selected: value === grading.expected }, text),
      ),
    );
    suggestRule();
  }

  update(null);
  return { update };
}
