/**
 * A page's dialogs: opening, closing and sending them, with Share and the owner's Edit and Delete.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @typedef {Record<string, (form: HTMLFormElement, values: Record<string, string>) => Promise<void>>} Submissions
 *   What sending each form does, by the form's id.
 */

import { startCopyButtons } from "heatmap/components/copy.js";
import { showQrCode } from "heatmap/components/qr-code.js";
import { find, html } from "heatmap/lib/dom.js";
import { messageOf, send } from "heatmap/lib/http.js";
import { leaveNotice } from "heatmap/lib/notice.js";
import { startAddToCollection } from "heatmap/pages/add-to-collection.js";

/**
 * @param {{ title: string, api: string }} subject What the page shows.
 * @param {Selection} selection
 * @param {Submissions} [others] The page's own forms.
 */
export function startDialogs({ title, api }, selection, others = {}) {
  /** @type {Submissions} */
  const submissions = {
    async "edit-form"(form, { share_unlisted, close_copies, ...values }) {
      const closesCopies = close_copies && values.visibility === "private";
      await send("PATCH", api, {
        ...values,
        ...(share_unlisted && { share_unlisted: true }),
        ...(closesCopies && { close_copies: true }),
      });
      const audience = form.querySelector("label:has([name=visibility]:checked)")?.textContent;
      const outcome = form.querySelector("[data-hidden]")
        ? "It is still hidden, so only you can see it."
        : `Who will see it: ${audience?.toLowerCase()}.`;
      leaveNotice(`Saved. ${outcome}${closesCopies ? " The others that were listed are private too." : ""}`);
      location.reload();
    },
    async "delete-form"() {
      await send("DELETE", api);
      leaveNotice(`“${title}” was deleted.`);
      location.assign("/?mine=true#traces");
    },
    ...(document.getElementById("collect") && startAddToCollection()),
    ...others,
  };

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
      if (refusal.code === "unlisted_link") offerToShare(form, true);
    });
    form.ariaBusy = "false";
  });

  // The question was about what the form held then.
  document.addEventListener("input", ({ target }) => {
    const form = target instanceof Element ? target.closest("form") : null;
    if (form?.querySelector("[data-unlisted]:not([hidden])")) offerToShare(form, false);
  });

  document.addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    const { opens, closes } = button?.dataset ?? {};
    if (opens === "share") fillShare(title, selection);
    if (opens === "edit") resetEdit();
    if (opens || closes !== undefined) button?.closest("dialog")?.close();
    if (opens) /** @type {HTMLDialogElement} */ (find(`#${opens}`)).showModal();
  });
  startCopyButtons();
}

/**
 * Press a dialog's button whenever the address ends in `hash`, which is then dropped, so that Back and
 * Reload do not open it again.
 * @param {string} hash
 * @param {Element | null} button
 */
export function openLinkedDialog(hash, button) {
  function open() {
    if (location.hash !== hash || !(button instanceof HTMLElement)) return;
    history.replaceState(history.state, "", location.pathname + location.search);
    button.click();
  }
  addEventListener("hashchange", open);
  open();
}

/**
 * @param {string} title
 * @param {Selection} selection
 */
function fillShare(title, { search }) {
  const address = location.origin + location.pathname;
  const frame = html("iframe", {
    src: `${address}embed/${search}`,
    title,
    width: "100%",
    height: 560,
    loading: "lazy",
  });
  find("#share-link").textContent = address + search;
  document.querySelector("#share-embed")?.replaceChildren(frame.outerHTML);
  showQrCode(find("#share-code"), location.pathname + search);
}

/** The dialog shows what is saved, not what was chosen the last time that it was closed. */
function resetEdit() {
  const form = /** @type {HTMLFormElement} */ (find("#edit-form"));
  form.reset();
  offerToShare(form, false);
}

/**
 * Show or withdraw the button of `templates/collections/agree_button.html`, with its question.
 * @param {HTMLFormElement} form
 * @param {boolean} isAsked
 */
function offerToShare(form, isAsked) {
  form.querySelector("[data-unlisted]")?.toggleAttribute("hidden", !isAsked);
  if (!isAsked) find("[role=alert]", form).textContent = "";
}
