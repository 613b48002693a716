/**
 * The cases: a file, pasted cells or an earlier study's, and the table that the site reads in them.
 *
 * @import { Draft } from "heatmap/pages/study-form/draft.js"
 *
 * @typedef {object} Table
 * @property {string[]} columns
 * @property {number} case_count
 * @property {Record<string, string>[]} cases The first few.
 * @property {Record<string, string[]>} choices The values of each column that has only a few.
 * @property {string[]} warnings
 */
import { checkbox } from "heatmap/components/controls.js";
import { onFilesDropped } from "heatmap/components/drop-zone.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { createDebounce, messageOf, send } from "heatmap/lib/http.js";
import { counted, whole } from "heatmap/lib/numbers.js";
import { fit, printable } from "heatmap/lib/tokens.js";
import { fieldError } from "heatmap/pages/study-form/draft.js";
import { keepFile } from "heatmap/pages/study-form/keeping.js";

export const PREVIEW_API = "/api/studies/preview/";
const TYPING_PAUSE_MS = 300;

/**
 * @param {Draft} draft
 * @param {object} options
 * @param {File | null} options.file
 * @param {number} options.maxBytes
 * @param {() => void} options.onEdit
 * @param {() => void} options.onRead The table has changed.
 */
export function startCases(draft, { file, maxBytes, onEdit, onRead }) {
  const [inputs, panel, error] = ["#case-inputs", "#cases", "[data-errors~=cases]"].map((one) => find(one));
  const chooser = /** @type {HTMLInputElement} */ (find("#file"));
  const pasted = /** @type {HTMLTextAreaElement} */ (find("#pasted"));
  /** @type {Table | null} */
  let table = null;
  const debounce = createDebounce();

  const noHeader = checkbox("No header: the first row is a case", (isOn) => {
    draft.hasNoHeader = isOn;
    onEdit();
    read();
  });
  const headerChoice = html("p", { hidden: true }, noHeader.element);
  panel.after(headerChoice);

  const isGiven = () => Boolean(file || draft.casesFrom || draft.pasted.trim());

  /** @param {object} study The fields to send with the cases. */
  function body(study) {
    if (!isGiven()) throw fieldError("cases", "Choose a file of cases, or paste them.");
    const data = new FormData();
    const upload = file ?? (draft.casesFrom ? null : new File([draft.pasted], "pasted"));
    // The site refuses such a file unread, which a browser reports only as a broken connection.
    if (upload && upload.size > maxBytes) {
      throw fieldError(
        "file",
        `The cases must be at most ${whole(maxBytes)} bytes; found ${whole(upload.size)}.`,
      );
    }
    if (upload) data.set("file", upload);
    const source = upload ? { header: !draft.hasNoHeader } : { cases_from: draft.casesFrom };
    data.set("study", JSON.stringify({ ...study, ...source }));
    return data;
  }

  async function read(delay = 0) {
    const signal = await debounce(delay);
    if (signal.aborted) return;
    if (!delay && (file || draft.casesFrom)) draw("Reading…");
    try {
      // With no variants it only reads the cases, and any field can name the columns to look for.
      table = isGiven()
        ? await send(
            "POST",
            PREVIEW_API,
            body({
              expected: wanted(draft)
                .map((name) => `{{${name}}}`)
                .join(""),
            }),
            signal,
          )
        : null;
      error.textContent = "";
    } catch (refusal) {
      if (signal.aborted) return;
      [table, error.textContent] = [null, messageOf(refusal)];
    }
    draw();
    onRead();
  }

  /** @param {string} [state] Shown in place of the table. */
  function draw(state) {
    const source = file ? file.name : draft.casesFrom && "The same cases";
    const shown = state ? null : table;
    const size = shown
      ? `${counted(shown.case_count, "case")}, ${counted(shown.columns.length, "column")}`
      : state;
    inputs.hidden = Boolean(source);
    find("#drop-zone").hidden = Boolean(draft.pasted.trim());
    panel.hidden = !source && !table;
    headerChoice.hidden = !file && (Boolean(draft.casesFrom) || !draft.pasted.trim());
    noHeader.set(Boolean(draft.hasNoHeader));
    setChildren(
      panel,
      html(
        "p",
        { class: "row is-spread" },
        html("span", { class: "row", role: "status" }, source && html("b", { dir: "auto" }, source), size),
        html("button", { type: "button", class: "link", onclick: clear }, "Use other cases"),
      ),
      shown && [
        firstRows(shown),
        ...shown.warnings.map((warning) => html("p", { class: "notice is-warning" }, warning)),
      ],
    );
  }

  /** Pasted text is kept while a file takes its place, and comes back if the file is removed. */
  function clear() {
    if (!file && !draft.casesFrom) draft.pasted = pasted.value = "";
    [file, draft.casesFrom, chooser.value, table] = [null, null, "", null];
    draft.hasNoHeader = false;
    draw();
    (draft.pasted ? pasted : chooser).focus();
    onEdit();
    read();
  }

  /** @param {FileList | null} files */
  function take(files) {
    if (!files?.length) return;
    if (files.length > 1) {
      error.textContent = "A study has one table of cases, so drop one file.";
      return;
    }
    file = files[0];
    keepFile(file);
    onEdit();
    read();
  }

  pasted.value = draft.pasted;
  pasted.addEventListener("input", () => {
    draft.pasted = pasted.value;
    read(TYPING_PAUSE_MS);
  });
  chooser.addEventListener("change", () => take(chooser.files));
  onFilesDropped(find("#drop-zone"), take);

  return {
    body,
    read,
    readSoon: () => read(TYPING_PAUSE_MS),
    table: () => table,
    fileName: () => file?.name,
  };
}

/**
 * The columns that the form names. They settle which line of a file is its header.
 * @param {Draft} draft
 */
export function wanted({ variants, labels, expected, task, grading }) {
  const names = JSON.stringify([variants, labels, task === "grade" ? grading : expected]).matchAll(
    /\{\{([^{}"]+)\}\}/g,
  );
  return [...new Set([...names].map(([, name]) => name.trim()))];
}

/** @param {Table} table */
function firstRows({ columns, cases }) {
  const heads = columns.map((name) => html("th", { scope: "col", dir: "auto" }, printable(name)));
  const rows = cases.map((cells) =>
    html(
      "tr",
      {},
      columns.map((name) => html("td", { dir: "auto" }, printable(fit(cells[name], 80)))),
    ),
  );
  return html(
    "div",
    { class: "case-sample", tabindex: 0, role: "group", "aria-label": "The first cases" },
    html("table", { class: "table" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, rows)),
  );
}
