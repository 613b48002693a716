/**
 * Every box that takes tokens. It reads ␣, ↵ and ⇥ as the site writes them, shows the tokens that the
 * text would become, and offers the leading space that most words need.
 *
 * @import { Place } from "heatmap/lib/tokenizer.js"
 * @import { Token } from "heatmap/lib/types.js"
 */
import { chip } from "heatmap/components/controls.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { createDebounce, messageOf, Refusal } from "heatmap/lib/http.js";
import { whole } from "heatmap/lib/numbers.js";
import { label, unmarked } from "heatmap/lib/tokens.js";

const TYPING_PAUSE_MS = 150;
const TOKENS_SHOWN = 24;
const UNSPACED_SCRIPT = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}]/u;
const STARTS_WORD = /^[\p{L}\p{N}]/u;
const ENDS_WORD = /[\p{L}\p{M}\p{N}.,;:!?)]$/u;

/**
 * A one-line box with its button.
 * @param {object} options
 * @param {string} options.name
 * @param {string} options.placeholder
 * @param {string} options.action The button's label.
 * @param {Place} options.place
 * @param {(text: string) => unknown} options.onUse A refusal that it throws is shown, and the text stays.
 */
export function createTokenBox({ name, placeholder, action, place, onUse }) {
  const input = html("input", { "aria-label": name, placeholder, required: true, dir: "auto", size: 14 });
  const preview = createTokenPreview(input, place);
  const problem = html("p", { class: "notice is-error", role: "alert" });
  const line = html("div", { class: "joined" }, input, html("button", { class: "button" }, action));
  const element = html(
    "form",
    { class: "token-box", onsubmit, oninput: forget },
    line,
    preview.element,
    problem,
  );

  function forget() {
    problem.textContent = "";
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    forget();
    try {
      await onUse(typedText(input));
      input.value = "";
      preview.update();
    } catch (error) {
      problem.textContent = messageOf(error);
      problem.scrollIntoView({ block: "nearest" });
    } finally {
      element.ariaBusy = "false";
    }
  }

  return {
    element,
    /** Call it when the place has moved. */
    update() {
      forget();
      if (input.value) preview.update();
    },
  };
}

/**
 * What goes under a field whose text becomes tokens.
 * @param {HTMLInputElement | HTMLTextAreaElement} field
 * @param {Place} place
 */
export function createTokenPreview(field, place) {
  const chips = html("p", { class: "chips" });
  const offer = html("p", { class: "hint" });
  const debounce = createDebounce();

  async function update() {
    const settled = debounce(TYPING_PAUSE_MS);
    const text = typedText(field);
    drawOffer(text);
    if (!text) return setChildren(chips);
    const signal = await settled;
    try {
      signal.throwIfAborted();
      setChildren(chips, drawTokens(await place.split(text, signal)));
      drawOffer(text);
    } catch (error) {
      if (!signal.aborted) setChildren(chips, html("span", { class: "hint" }, messageOf(error)));
    }
  }

  /** @param {string} text */
  function drawOffer(text) {
    const before = place.before();
    const ending = before && !before.special ? before.text : "";
    const joins = ENDS_WORD.test(ending) && STARTS_WORD.test(text) && !UNSPACED_SCRIPT.test(text);
    const joined = ending.trim() + [...text.slice(0, 40).split(/\s/)[0]].slice(0, 16).join("");
    const sentence = `With no space before it, this reads “${joined}”. `;
    // Replacing the button while it is being pressed would lose the click.
    if (joins && offer.firstChild?.textContent === sentence) return;
    const button = html("button", { type: "button", class: "link", onclick: addSpace }, "Add the space");
    setChildren(offer, joins && [sentence, button]);
  }

  function addSpace() {
    field.value = ` ${field.value}`;
    field.focus();
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // A phone's keyboard would otherwise change the tokens as they are typed.
  for (const name of ["autocapitalize", "autocomplete", "autocorrect"]) field.setAttribute(name, "off");
  field.spellcheck = false;
  field.addEventListener("input", update);
  return { element: html("div", { class: "token-preview", "aria-live": "polite" }, chips, offer), update };
}

/**
 * What a field's text stands for. A text that the site put there is exact already, marks and all.
 * @param {HTMLInputElement | HTMLTextAreaElement} field
 */
export function typedText({ value, defaultValue }) {
  return value === defaultValue ? value : unmarked(value);
}

/**
 * The one token that a text is, or a refusal that says how it splits.
 * @param {Place} place
 * @param {string} text
 */
export async function singleToken(place, text) {
  const tokens = await place.split(text);
  if (tokens.length === 1) return tokens[0];
  const split = tokens.slice(0, 8).map(label).join(" + ") + (tokens.length > 8 ? " + …" : "");
  throw new Refusal(`That is ${whole(tokens.length)} tokens (${split}). Type just one of them.`);
}

/** @param {Token[]} tokens */
function drawTokens(tokens) {
  if (!tokens.length) return [];
  const count = tokens.length === 1 ? "1 token" : `${whole(tokens.length)} tokens`;
  return [
    ...tokens.slice(0, TOKENS_SHOWN).map((token) => chip(token)),
    html("span", { class: "hint" }, tokens.length > TOKENS_SHOWN && "… ", count),
  ];
}
