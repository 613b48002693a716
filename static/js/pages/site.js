/**
 * On every page: what Back may show, and the way through signing in.
 * It imports nothing, because a page without scripts of its own has no import map.
 *
 * @typedef {{ path: string, fields: [string, string][], mark: string }} Draft
 */

const DRAFT_KEY = "heatmap-draft";
const SIGN_IN_PATH = "/account/sign-in/";
const isAccountPage = location.pathname.startsWith("/account/");

const historyMark = () => document.cookie.match(/heatmap_history=(\w+)/)?.[1] ?? "none";

/**
 * Drop a page that Back has brought from before a sign-out or a deletion, which change this cookie.
 * Its value is noted in a field, because a browser restores that whenever it restores a typed prompt.
 */
function dropIfOutdated() {
  const field = /** @type {HTMLInputElement} */ (document.getElementById("history-mark"));
  const before = field.value;
  field.value = historyMark();
  if (!before || before === field.value) return;
  document.body.replaceChildren();
  location.replace(location.pathname + location.search);
}

/** The fields of the page's form for a new or an imported trace. */
function draftFields() {
  /** @type {NodeListOf<HTMLInputElement>} */
  const fields = document.querySelectorAll(":is(#trace-form, #import-form) :is(input, select, textarea)");
  return [...fields].filter(({ name, type }) => name && type !== "hidden" && type !== "file");
}

/** @param {HTMLInputElement} field */
const isTickable = ({ type }) => type === "checkbox" || type === "radio";

/** @returns {Draft} */
function currentDraft() {
  const filled = draftFields().filter((field) => !isTickable(field) || field.checked);
  return {
    path: location.pathname,
    fields: filled.map(({ name, value }) => [name, value]),
    mark: historyMark(),
  };
}

/** @param {MouseEvent} event */
function prepareSignIn({ target }) {
  const link = target instanceof Element ? target.closest("a") : null;
  if (link?.pathname !== SIGN_IN_PATH || isAccountPage) return;
  // The address holds the selection, which has changed since the server wrote the link.
  link.search = String(new URLSearchParams({ next: location.pathname + location.search + location.hash }));
  const draft = currentDraft();
  if (draft.fields.length) sessionStorage.setItem(DRAFT_KEY, JSON.stringify(draft));
}

/**
 * Back cannot return to a page that answered a POST, such as a refused or a filled-in form, without sending it
 * again. Replacing its history entry makes that a plain GET, whose state holds what the form had.
 */
function keepPostedForm() {
  const form = /** @type {HTMLFormElement | null} */ (document.querySelector("#trace-form"));
  /** @type {Draft | undefined} */
  const kept = history.state?.draft;
  const isPosted = form?.hasAttribute("data-posted");
  if (!form || !(isPosted || kept)) return;
  if (!isPosted && kept?.mark === historyMark()) restoreDraft(kept);
  const keep = () => history.replaceState({ draft: currentDraft() }, "", form.action);
  for (const event of ["change", "submit"]) form.addEventListener(event, keep);
  keep();
}

/** @param {Draft | null} draft */
function restoreDraft(draft) {
  if (draft?.path !== location.pathname) return;
  for (const field of draftFields()) {
    const values = draft.fields.filter(([name]) => name === field.name).map(([, value]) => value);
    const before = [field.value, field.checked].join();
    if (isTickable(field)) field.checked = values.includes(field.value);
    else field.value = values[0] ?? field.value;
    if ([field.value, field.checked].join() === before) continue;
    field.closest("details")?.setAttribute("open", "");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

addEventListener("pageshow", dropIfOutdated);
addEventListener("click", prepareSignIn);
if (!isAccountPage) {
  keepPostedForm();
  restoreDraft(JSON.parse(sessionStorage.getItem(DRAFT_KEY) ?? "null"));
  sessionStorage.removeItem(DRAFT_KEY);
}
