/** The list of calls: it follows new ones, except while some are ticked, so that no row moves under a click. */
import { startCopyButtons } from "heatmap/components/copy.js";
import { find } from "heatmap/lib/dom.js";
import { messageOf, pause } from "heatmap/lib/http.js";
import { counted } from "heatmap/lib/numbers.js";
import { refreshRegions } from "heatmap/lib/watch.js";

const POLL_MS = 2000;
// A slow site, or a very long list, is asked less often.
const PAUSE_PER_ANSWER_TIME = 5;

/** A time in the reader's zone. It is drawn in a shadow root, so a refresh sees no change in the list. */
class LocalTime extends HTMLElement {
  connectedCallback() {
    const time = new Date(this.getAttribute("datetime") ?? "");
    const isToday = time.toDateString() === new Date().toDateString();
    const root = this.shadowRoot ?? this.attachShadow({ mode: "open" });
    root.textContent = time.toLocaleString([], {
      timeStyle: "medium",
      ...(!isToday && { dateStyle: "medium" }),
    });
  }
}

/** @param {string} selector */
const input = (selector) => /** @type {HTMLInputElement} */ (find(selector));
const ticks = () => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll("[name=call]")]);
const ticked = () => ticks().filter(({ checked }) => checked);

function startFilters() {
  const form = /** @type {HTMLFormElement} */ (find("#filters"));
  const between = /** @type {HTMLFieldSetElement} */ (find("#between"));
  for (const label of between.children) {
    const [typed, sent] = label.querySelectorAll("input");
    const time = new Date(sent.value);
    if (sent.value)
      typed.value = new Date(+time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
    typed.addEventListener("input", () => {
      sent.value = typed.value && new Date(typed.value).toISOString();
    });
  }
  form.addEventListener("change", ({ target }) => {
    if (!(target instanceof HTMLSelectElement)) return;
    between.hidden = between.disabled = input("[name=within]").value !== "between";
    if (target.name !== "within" || between.hidden) form.requestSubmit();
  });
}

function showChosen() {
  const [count, all] = [ticked().length, input("[name=all]")];
  const isWholePage = count > 0 && count === ticks().length;
  find("#all-pages").hidden = !(isWholePage && document.querySelector("[rel=next]"));
  all.checked &&= !find("#all-pages").hidden;
  if (ticks().length) input("#tick-all").checked = isWholePage;
  const chosen = counted(count, "call") + (all.checked ? " and all older ones that match" : "");
  find("#actions").hidden = !count;
  find("#chosen-count").textContent = chosen;
  find("#delete-heading").textContent = `Delete ${chosen}?`;
  say(count ? "New calls wait while you choose." : "New calls appear as they arrive.");
  const fields = [...new FormData(/** @type {HTMLFormElement} */ (find("#chosen")))];
  const query = fields.filter(([name]) => name !== "csrfmiddlewaretoken").map((pair) => pair.map(String));
  /** @type {HTMLAnchorElement} */ (find("#to-study")).search = String(new URLSearchParams(query));
}

/** @param {string} message A screen reader would repeat one that was set again. */
function say(message) {
  if (find("#live").textContent !== message) find("#live").textContent = message;
}

function startChoosing() {
  const dialog = /** @type {HTMLDialogElement} */ (find("#delete"));
  find("#chosen").addEventListener("change", ({ target }) => {
    if (target === document.getElementById("tick-all"))
      for (const tick of ticks()) tick.checked = input("#tick-all").checked;
    showChosen();
  });
  find("#ask-delete").addEventListener("click", () => dialog.showModal());
  find("[data-closes]", dialog).addEventListener("click", () => dialog.close());
  showChosen();
}

async function follow() {
  for (let took = 0; ; ) {
    await pause(Math.max(POLL_MS, took * PAUSE_PER_ANSWER_TIME));
    if (document.hidden || ticked().length) continue;
    const [focused, asked] = [document.activeElement?.id, performance.now()];
    try {
      await refreshRegions(() => !ticked().length);
      if (focused && document.activeElement === document.body) document.getElementById(focused)?.focus();
      showChosen();
    } catch (error) {
      say(`${messageOf(error)} Trying again…`);
    }
    took = Math.min(performance.now() - asked, POLL_MS);
  }
}

/** A second press would open a second account, and a reload would make a second key. */
function sendFormsOnce() {
  history.replaceState(history.state, "", location.href);
  for (const form of document.querySelectorAll("form[method=post]")) {
    form.addEventListener("submit", (event) => {
      if (form.ariaBusy === "true") event.preventDefault();
      form.ariaBusy = "true";
    });
    addEventListener("pageshow", () => form.removeAttribute("aria-busy"));
  }
}

customElements.define("local-time", LocalTime);
startCopyButtons();
sendFormsOnce();
if (document.getElementById("calls")) {
  startFilters();
  startChoosing();
  follow();
}
