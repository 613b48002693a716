/**
 * What is measured: labels, each with its spellings, and the column with the right one; or generated text.
 *
 * @import { Table } from "heatmap/pages/study-form/cases.js"
 * @import { Draft, Label } from "heatmap/pages/study-form/draft.js"
 */

import { segmented } from "heatmap/components/controls.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { unmarked } from "heatmap/lib/tokens.js";
import { capitalised } from "heatmap/lib/wording.js";
import { startComparing } from "heatmap/pages/study-form/comparing.js";
import { startGrading } from "heatmap/pages/study-form/grading.js";

// A column with one of these names is taken to hold the right label, until the user chooses.
const LIKELY_COLUMN = /^(label|expected|answer|class|category|gold|target)$/i;

/**
 * @param {Draft} draft
 * @param {() => void} onEdit
 */
export function startAnswers(draft, onEdit) {
  const list = find("#labels");
  const expected = /** @type {HTMLSelectElement} */ (find("#expected"));
  const comparing = startComparing(draft);
  const grading = startGrading(draft, onEdit);
  const tasks = segmented(
    "What is measured",
    [
      ["labels", "Choose among labels"],
      ["grade", "Grade written answers"],
      ["generate", "Generate text"],
      ["compare", "Compare two models on my texts"],
    ],
    (task) => {
      draft.task = task;
      if (task === "compare") comparing.begin();
      showTask();
      onEdit();
    },
  );
  /** @type {Table | null} */
  let table = null;
  /** The labels as they were last filled in from a column. Once edited, they are left alone. */
  let suggested = "";

  let isChosen = false;

  function showTask() {
    tasks.set(draft.task);
    for (const task of ["labels", "grade", "generate", "compare"])
      find(`#task-${task}`).hidden = task !== draft.task;
  }

  const isUntouched = () =>
    JSON.stringify(draft.labels) === suggested ||
    draft.labels.every(({ name, spellings }) => !name && !spellings.some(Boolean));

  function suggest() {
    const values = table?.choices[draft.expected.slice(2, -2)];
    if (!values || !isUntouched()) return;
    draft.labels = values.map((name) => ({ name, spellings: spellingsOf(name) }));
    drawLabels();
    suggested = JSON.stringify(draft.labels);
  }

  function drawExpected() {
    const options = new Map([["", "No column: I have no right answers"]]);
    for (const column of table?.columns ?? []) options.set(`{{${column}}}`, `The column “${column}”`);
    for (const { name } of draft.labels)
      if (name.trim()) options.set(name.trim(), `No column: it is always “${name.trim()}”`);
    if (!options.has(draft.expected)) options.set(draft.expected, draft.expected);
    setChildren(
      expected,
      [...options].map(([value, text]) =>
        html("option", { value, selected: value === draft.expected }, text),
      ),
    );
  }

  /** @param {number} [focused] */
  function drawLabels(focused) {
    while (draft.labels.length < 2) draft.labels.push({ name: "", spellings: [] });
    setChildren(list, draft.labels.map(labelRow));
    drawExpected();
    if (focused !== undefined) find("input", list.children[focused]).focus();
  }

  /** @param {Label} label @param {number} index */
  function labelRow(label, index) {
    const title = `label ${index + 1}`;
    const name = html("input", {
      "aria-label": `Name of ${title}`,
      placeholder: ["yes", "no"][index],
      dir: "auto",
      autocapitalize: "off",
    });
    const boxes = html("span", { class: "spellings" });
    name.value = label.name;
    name.addEventListener("input", () => {
      const follows = String(label.spellings.filter(Boolean)) === String(spellingsOf(label.name));
      label.name = name.value;
      if (follows) label.spellings = spellingsOf(label.name);
      drawSpellings();
      drawExpected();
    });

    /** @param {string} spelling @param {number} place */
    function spellingBox(spelling, place) {
      const named = { "aria-label": `Spelling ${place + 1} of ${title}`, placeholder: "+ spelling" };
      const box = html("input", { ...named, spellcheck: "false", autocapitalize: "off" });
      box.value = marked(spelling);
      box.addEventListener("input", () => {
        const [caret, before] = [box.selectionStart ?? 0, box.value];
        label.spellings[place] = unmarked(before.replaceAll("\\n", "\n"));
        if (marked(label.spellings[place]) !== before) {
          box.value = marked(label.spellings[place]);
          box.selectionStart = box.selectionEnd = caret + box.value.length - before.length;
        }
        if (!box.nextSibling && box.value) boxes.append(spellingBox("", place + 1));
      });
      return box;
    }

    function drawSpellings() {
      label.spellings = label.spellings.filter(Boolean);
      setChildren(boxes, [...label.spellings, ""].map(spellingBox));
    }

    /** @param {MouseEvent} event */
    function onclick({ detail }) {
      if (detail > 1) return;
      draft.labels.splice(index, 1);
      drawLabels(Math.max(0, index - 1));
      onEdit();
    }

    drawSpellings();
    const remover = html(
      "button",
      { type: "button", class: "link", "aria-label": `Remove ${title}`, onclick },
      "Remove",
    );
    return html("div", { class: "label-row" }, name, boxes, draft.labels.length > 2 && remover);
  }

  expected.addEventListener("input", () => {
    [draft.expected, isChosen] = [expected.value, true];
    suggest();
  });
  find("#add-label").addEventListener("click", () => {
    draft.labels.push({ name: "", spellings: [] });
    drawLabels(draft.labels.length - 1);
  });
  find("#task").append(tasks.element);
  showTask();
  drawLabels();

  return {
    /** @param {Table | null} read */
    update(read) {
      // The cases are read again as the prompt changes, which must not undo a choice of no column.
      const isNew = String(read?.columns) !== String(table?.columns);
      table = read;
      comparing.update(table);
      grading.update(table);
      const likely = table && (isNew || !isChosen) && labelColumn(table, draft);
      if (likely && isUntouched() && !table?.choices[draft.expected.slice(2, -2)])
        draft.expected = `{{${likely}}}`;
      suggest();
      drawExpected();
    },
  };
}

/**
 * The column that holds the right label: one named so, or else the only one in which a few values repeat.
 * @param {Table} table
 * @param {Draft} draft
 */
function labelColumn({ columns, choices, case_count }, { variants }) {
  const few = columns.filter((column) => Object.hasOwn(choices, column));
  const prompts = JSON.stringify(variants).toLowerCase();
  const repeating = few.filter(
    (column) => choices[column].length < case_count && !prompts.includes(`{{${column.toLowerCase()}}}`),
  );
  return few.find((column) => LIKELY_COLUMN.test(column)) ?? (repeating.length === 1 ? repeating[0] : null);
}

/**
 * The usual ways to write a label: after a space, as in a text, and with none, as a chat's reply begins.
 * @param {string} name
 */
function spellingsOf(name) {
  const word = name.trim();
  if (!word) return [];
  // A spreadsheet writes TRUE, and a model True.
  const plain = word === word.toUpperCase() ? word.toLowerCase() : word;
  const cases = word.includes("{{") ? [word] : [word, word.toLowerCase(), capitalised(plain)];
  return [...new Set([...cases.map((one) => ` ${one}`), ...cases])];
}

/** @param {string} spelling */
function marked(spelling) {
  return spelling.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");
}
