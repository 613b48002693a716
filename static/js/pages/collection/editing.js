/**
 * The owner's tools: order, captions, removal, and the exercise link.
 *
 * @import { Submissions } from "heatmap/pages/dialogs.js"
 */
import { find } from "heatmap/lib/dom.js";
import { messageOf, Refusal, send } from "heatmap/lib/http.js";

/**
 * @param {string} api The collection's.
 * @param {object} exercise As it is saved. It may have fields that the dialog does not show.
 * @returns {Submissions}
 */
export function startEditing(api, exercise) {
  /** @param {HTMLElement} item */
  const routeOf = (item) => `${api}items/${item.dataset.item}/`;
  // Of the item whose button opened a dialog.
  let route = "";
  let moves = Promise.resolve();

  /**
   * @param {HTMLElement} item
   * @param {HTMLButtonElement} button
   */
  async function move(item, button) {
    const items = [...find("#items").children];
    const by = Number(button.dataset.moves);
    const position = items.indexOf(item) + by;
    if (!items[position]) return;
    try {
      await send("PATCH", routeOf(item), { position });
    } catch (error) {
      find("#fault").textContent = messageOf(error);
      return find("#fault").scrollIntoView({ block: "nearest" });
    }
    // The neighbour is what moves, so that the button keeps the focus.
    item.insertAdjacentElement(by < 0 ? "afterend" : "beforebegin", items[position]);
    button.scrollIntoView({ block: "nearest" });
    find("#fault").textContent = "";
    find("#moved").textContent = `Moved to place ${position + 1} of ${items.length}.`;
  }

  document.addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    const item = button?.closest("[data-item]");
    if (!button || !(item instanceof HTMLElement)) return;
    route = routeOf(item);
    find("#remove-title").textContent = find("[data-title]", item).textContent;
    find("#remove-note").hidden = item.classList.contains("is-paragraph");
    /** @type {HTMLTextAreaElement} */ (find("#recaption-text")).value = button.dataset.caption ?? "";
    if (button.dataset.moves) moves = moves.then(() => move(item, button));
  });
  const arranger = document.getElementById("arrange");
  arranger?.addEventListener("click", () => {
    arranger.ariaPressed = String(find("#items").classList.toggle("is-folded"));
  });

  /** @type {(...call: Parameters<typeof send>) => Promise<void>} */
  async function save(...call) {
    await send(...call);
    location.reload();
  }

  return {
    async "add-link-form"(_, { url, caption, share_unlisted }) {
      const { id } = await send("POST", `${api}items/`, {
        url,
        caption,
        share_unlisted: share_unlisted === "true",
      });
      reloadAt(`item-${id}`);
    },
    async "add-text-form"(_, { caption }) {
      reloadAt(`item-${(await send("POST", `${api}items/`, { caption })).id}`);
    },
    async "other-address-form"(_, { address }) {
      const origin = originOf(address.trim());
      location.assign(origin + (await send("POST", `${api}owner-link/`)).url);
    },
    "recaption-form": (_, { caption }) => save("PATCH", route, { caption }),
    "reveal-form": () => save("PATCH", route, { share_unlisted: true }),
    "remove-form": () => save("DELETE", route),
    "revoke-form": () => save("DELETE", `${api}invitation/`),
    async "invite-form"(_, { instructions, prompt, model, temperature, max_new_tokens }) {
      const number = (/** @type {string} */ text) => (text === "" ? undefined : Number(text));
      const shown = { prompt: prompt || undefined, model };
      const numbers = { temperature: number(temperature), max_new_tokens: number(max_new_tokens) };
      await send("POST", `${api}invitation/`, {
        instructions,
        exercise: { ...exercise, ...shown, ...numbers },
      });
      reloadAt("invitation");
    },
  };
}

/** @param {string} address With no scheme, it has this page's, and this page's port unless it gives one. */
function originOf(address) {
  const hasScheme = address.includes("://");
  const whole = hasScheme ? address : `${location.protocol}//${address}`;
  const url = URL.canParse(whole) ? new URL(whole) : null;
  if (!url || !["http:", "https:"].includes(url.protocol))
    throw new Refusal("Enter an address such as 192.168.1.20:8000.", 400);
  if (!hasScheme && !/:\d/.test(address)) url.port = location.port;
  return url.origin;
}

/** @param {string} id Of an element that the page will have once it is loaded again. */
function reloadAt(id) {
  // A reload keeps the old scroll position, and a change of the hash alone loads nothing.
  history.replaceState(null, "", "?saved");
  location.replace(`${location.pathname}#${id}`);
}
