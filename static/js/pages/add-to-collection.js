/**
 * The dialog of `templates/collections/add_dialog.html`, which saves the page's present address.
 *
 * @typedef {{ id: string, title: string, visibility: string }} Listed
 */
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { get, messageOf, send, sendOnce } from "heatmap/lib/http.js";

const LAST_USED_KEY = "heatmap-collection";
const API = "/api/collections/";

/** @returns {import("heatmap/pages/dialogs.js").Submissions} */
export function startAddToCollection() {
  const form = /** @type {HTMLFormElement} */ (find("#collect-form"));
  const choice = /** @type {HTMLSelectElement} */ (find("#collect-into"));
  const [done, fault] = [find("#collect-done"), find("[role=alert]", form)];
  const caption = /** @type {HTMLTextAreaElement} */ (find("#collect-caption"));

  function showChoice() {
    find("#collect-new").hidden = choice.value !== "";
    find("[data-unlisted]", form).hidden = true;
    fault.textContent = "";
  }

  async function open() {
    [form.hidden, done.hidden, form.ariaBusy] = [false, true, "true"];
    try {
      const last = localStorage.getItem(LAST_USED_KEY);
      const options = (await ownCollections()).map(({ id, title, visibility }) =>
        html("option", { value: id, selected: id === last }, `${title} (${visibility})`),
      );
      setChildren(choice, options, html("option", { value: "" }, "A new collection…"));
      showChoice();
    } catch (error) {
      fault.textContent = messageOf(error);
    }
    form.ariaBusy = "false";
  }

  choice.addEventListener("change", showChoice);
  find("[data-opens=collect]").addEventListener("click", open);
  return {
    async "collect-form"(_, { title, visibility, share_unlisted }) {
      const item = { url: location.pathname + location.search, caption: caption.value };
      const agreed = { share_unlisted: share_unlisted === "true" };
      let id = choice.value;
      if (id) await send("POST", `${API}${id}/items/`, { ...item, ...agreed });
      else ({ id } = await sendOnce(API, { title, visibility, items: [item], ...agreed }));
      localStorage.setItem(LAST_USED_KEY, id);
      form.reset();
      [form.hidden, done.hidden] = [true, false];
      find("a", done).setAttribute("href", `/c/${id}/`);
      find("a", done).focus();
    },
  };
}

/** @returns {Promise<Listed[]>} The newest first. */
async function ownCollections() {
  const found = [];
  for (let page = 1, hasMore = true; hasMore; page++) {
    const { results, next } = await get(`${API}?mine=true&page=${page}`);
    found.push(...results);
    hasMore = next !== null;
  }
  return found;
}
