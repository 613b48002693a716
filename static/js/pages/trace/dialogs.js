/**
 * Share, Reproduce, Compare, Continue, and the owner's Edit and Delete.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Trace } from "heatmap/lib/types.js"
 */
import { startCopyButtons } from "heatmap/components/copy.js";
import { find, html } from "heatmap/lib/dom.js";
import { get, messageOf, send, sendOnce } from "heatmap/lib/http.js";
import { leaveNotice } from "heatmap/lib/notice.js";
import { score } from "heatmap/pages/trace/scoring.js";

/**
 * @param {Trace} trace
 * @param {Selection} selection
 * @param {string} api
 */
export function startDialogs(trace, selection, api) {
  /** @type {Record<string, (form: HTMLFormElement, values: Record<string, string>) => Promise<void>>} */
  const submissions = {
    "score-form": (form, values) => score(api, form, values),
    "score-import-form": (form, values) => score(api, form, values),
    "next-message-form": (_, { message }) => goOn({ message }),
    "more-tokens-form": (_, { count }) => goOn({ max_new_tokens: Number(count) }),
    "look-inside-form": (form, values) => score(api, form, values, "url"),
    async "compare-form"(_, { other }) {
      const id = other.match(/\/t\/([\w-]+)/)?.[1] ?? other.trim();
      await get(`/api/traces/${encodeURIComponent(id)}/steps/?after=1000000`);
      location.assign(`/compare/?${new URLSearchParams({ a: String(trace.id), b: id })}`);
    },
    async "edit-form"(form, values) {
      await send("PATCH", api, values);
      const audience = form.querySelector("label:has([name=visibility]:checked)")?.textContent;
      leaveNotice(`Saved. Who will see it: ${audience?.toLowerCase()}.`);
      location.reload();
    },
    async "delete-form"() {
      await send("DELETE", api);
      leaveNotice(`“${trace.title}” was deleted.`);
      location.assign("/?mine=true#traces");
    },
  };

  /** @param {object} body */
  async function goOn(body) {
    location.assign((await sendOnce(`${api}continue/`, body)).url);
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement) || !submissions[form.id]) return;
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    const error = find("[role=alert]", form);
    const entries = [...new FormData(form, event.submitter)];
    const values = Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
    [form.ariaBusy, error.textContent] = ["true", ""];
    await submissions[form.id](form, values).catch((refusal) => {
      error.textContent = messageOf(refusal);
    });
    form.ariaBusy = "false";
  });

  document.addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    const { opens, closes } = button?.dataset ?? {};
    if (opens === "share") fillShare(trace, selection);
    if (opens === "edit") resetEdit();
    if (opens || closes !== undefined) button?.closest("dialog")?.close();
    if (opens) /** @type {HTMLDialogElement} */ (find(`#${opens}`)).showModal();
  });
  startCopyButtons();
}

/**
 * @param {Trace} trace
 * @param {Selection} selection
 */
function fillShare({ title }, { search }) {
  const address = location.origin + location.pathname;
  const frame = html("iframe", {
    src: `${address}embed/${search}`,
    title,
    width: "100%",
    height: 560,
    loading: "lazy",
  });
  find("#share-link").textContent = address + search;
  find("#share-embed").textContent = frame.outerHTML;
}

/** The dialog shows what is saved, not what was chosen the last time that it was closed. */
function resetEdit() {
  const form = /** @type {HTMLFormElement} */ (find("#edit-form"));
  form.reset();
  find("[role=alert]", form).textContent = "";
}
