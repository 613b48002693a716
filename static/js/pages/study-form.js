/**
 * The form for a study. It is sent through the API, so a refusal leaves all of it in place, the file too.
 *
 * @import { FormPage } from "heatmap/pages/study-form/draft.js"
 */
import { find, pageData } from "heatmap/lib/dom.js";
import { takeHandover } from "heatmap/lib/handover.js";
import { sendOnce } from "heatmap/lib/http.js";
import { counted } from "heatmap/lib/numbers.js";
import { startAnswers } from "heatmap/pages/study-form/answers.js";
import { startCases, wanted } from "heatmap/pages/study-form/cases.js";
import { comparingDefinition, comparingDraft } from "heatmap/pages/study-form/comparing.js";
import { addHandover, definitionOf, draftOf } from "heatmap/pages/study-form/draft.js";
import { clearErrors, clearErrorsAt, showErrors } from "heatmap/pages/study-form/field-errors.js";
import { forgetDraft, keepDraft, keptDraft } from "heatmap/pages/study-form/keeping.js";
import { startPreview } from "heatmap/pages/study-form/preview.js";
import { startVariants } from "heatmap/pages/study-form/variants.js";

const form = /** @type {HTMLFormElement} */ (find("#study-form"));
/** @type {FormPage} */
const page = pageData("form-page");
const kept = keptDraft();
const draft = kept?.draft ?? comparingDraft(page) ?? draftOf(page);
const typed = takeHandover();
if (typed) {
  addHandover(draft, typed, page);
  keepDraft(draft, { fileName: kept?.fileName });
}
const definition = () =>
  (draft.task === "compare" ? comparingDefinition : definitionOf)(draft, page.settings);

const variants = startVariants(draft, page, onEdit);
const answers = startAnswers(draft, onEdit);
const cases = startCases(draft, { file: kept?.file ?? null, maxBytes: page.max_bytes, onEdit, onRead });
const preview = startPreview(cases.table, definition);
let lastWanted = String(wanted(draft));

function onEdit() {
  draft.sharing = sharing();
  keepDraft(draft, { fileName: cases.fileName() });
  const names = wanted(draft);
  const columns = cases.table()?.columns ?? [];
  // A name that is no column may be one in another line of the file, which is then its header.
  if (String(names) !== lastWanted && names.some((name) => !columns.includes(name))) cases.readSoon();
  lastWanted = String(names);
  variants.update(columns);
  show();
}

function onRead() {
  if (cases.table()) clearErrorsAt(find("#cases"));
  variants.update(cases.table()?.columns ?? []);
  answers.update(cases.table());
  show();
}

function show() {
  const [count, across] = [cases.table()?.case_count, draft.variants.length];
  find("#size").textContent = count
    ? `${counted(count, "case")} × ${counted(across, "variant")} = ${counted(count * across, "row")}`
    : "";
  preview.update();
}

/** The fields that the server drew: the title, and who will see it. */
function sharing() {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/** @param {SubmitEvent} event */
async function run(event) {
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  clearErrors();
  try {
    const given = Object.entries(sharing()).filter(([, value]) => value);
    const made = await sendOnce(
      "/api/studies/",
      cases.body({ ...definition(), ...Object.fromEntries(given) }),
    );
    keepDraft(draft, { fileName: cases.fileName(), isSent: true });
    location.assign(draft.task === "compare" ? `${made.url}?view=divergence` : made.url);
  } catch (error) {
    showErrors(error);
  } finally {
    form.ariaBusy = "false";
  }
}

if (kept) {
  for (const [name, value] of Object.entries(draft.sharing)) {
    const field = /** @type {HTMLInputElement | null} */ (form.elements.namedItem(name));
    if (field) field.value = value;
  }
  find("#restored").hidden = false;
  if (kept.fileName && !kept.file) find("#restored span").append(` Choose “${kept.fileName}” again.`);
}
find("#restored button").addEventListener("click", () => {
  forgetDraft();
  location.reload();
});
form.addEventListener("input", onEdit);
form.addEventListener("input", ({ target }) => clearErrorsAt(/** @type {Node} */ (target)));
form.addEventListener("submit", run);
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  if (event.ctrlKey || event.metaKey) form.requestSubmit();
  // A study may be long, so Enter in a label's box must not start it.
  else if (event.target instanceof HTMLInputElement && event.target.type === "text" && !event.target.name)
    event.preventDefault();
});
cases.read();
