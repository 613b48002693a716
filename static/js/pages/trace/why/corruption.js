/**
 * Editing the prompt into a corrupted one, with the tokens that differ marked as the user types.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 */
import { chip } from "heatmap/components/controls.js";
import { createSlot, placeholder } from "heatmap/components/slot.js";
import { html } from "heatmap/lib/dom.js";
import { messageOf, pause, send } from "heatmap/lib/http.js";

const TYPING_MS = 150;
// Unchanged tokens that are shown on each side of a change.
const CONTEXT = 6;
const PROMPTING = ["model", "use_chat_template", "add_bos", "system_prompt", "tools", "chat_template_kwargs"];

/**
 * @param {ViewContext} context
 * @param {string} action The words on its button.
 * @param {(id: string) => void} onMade Given the corrupted trace, which scores this one's text.
 */
export function createCorruptor({ trace, source, closed }, action, onMade) {
  /** @type {Record<string, any>} */
  let params = {};
  let original = "";
  const own = trace.tokens.slice(0, trace.prompt_length);
  const box = html("textarea", { rows: 2, dir: "auto", spellcheck: "false", oninput: preview });
  const button = html("button", { class: "button is-primary", disabled: true }, action);
  const tokens = createSlot(closed);
  const problem = html("p", { class: "notice is-error", role: "alert" });

  /** The field that has the box's text in place of the prompt, or of the last user message. */
  function edited() {
    if (!params.messages) return { prompt: box.value };
    const last = params.messages.findLastIndex((/** @type {any} */ { role }) => role === "user");
    return { messages: params.messages.with(last, { ...params.messages[last], content: box.value }) };
  }

  function preview() {
    button.disabled = true;
    problem.textContent = "";
    if (box.value === original || !box.value || !original) return tokens.show(null);
    tokens.load(async ({ signal }) => {
      await pause(TYPING_MS);
      const prompting = Object.fromEntries(PROMPTING.map((name) => [name, params[name]]));
      const found = await send("POST", "/api/tokenize/", { ...prompting, ...edited() }, signal);
      button.disabled = found.count !== own.length;
      return differences(own, found.tokens);
    });
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    try {
      const made = await source.derive?.("score", { ...edited(), probes: [] });
      if (made) onMade(made.id);
    } catch (error) {
      problem.textContent = messageOf(error);
    }
  }

  const name = html("span", { class: "hint" });
  const form = html(
    "form",
    { class: "stack is-tight", onsubmit },
    html("label", { class: "stack is-tight" }, name, box),
    tokens.element,
    html("div", { class: "row" }, button),
    problem,
  );
  const slot = createSlot(closed);
  slot.load(async () => {
    const detail = await source.request();
    [params, original] = [detail.params, detail.prompt ?? ""];
    if (params.prompt_token_ids || !original) {
      return placeholder(
        "This trace has no prompt in text to change. It can be patched only through the API.",
      );
    }
    name.textContent = `Change a word of the ${params.messages ? "last user message" : "prompt"}`;
    box.value ||= original;
    preview();
    return form;
  });
  return {
    element: slot.element,
    /** @param {string} text */
    show(text) {
      if (box.value === text) return;
      box.value = text;
      preview();
    },
  };
}

/**
 * @param {Token[]} own
 * @param {Token[]} other
 */
function differences(own, other) {
  const isAligned = own.length === other.length;
  const first = other.findIndex((token, place) => token.token_id !== own[place]?.token_id);
  const shift = own.length - other.length;
  const last = other.findLastIndex((token, place) => token.token_id !== own[place + shift]?.token_id);
  const start = first < 0 ? other.length - 1 : first;
  /** @param {number} place */
  const differs = (place) =>
    isAligned
      ? other[place].token_id !== own[place].token_id
      : start <= place && place <= Math.max(start, last);
  const [from, to] = [Math.max(0, start - CONTEXT), Math.max(start, last) + CONTEXT + 1];
  const chips = other
    .slice(from, to)
    .map((token, place) => chip(token, differs(from + place) ? "diff-1" : ""));
  const count = other.filter((_, place) => differs(place)).length;
  const verdict = isAligned
    ? `${count} of ${own.length} tokens ${count === 1 ? "differs" : "differ"}.`
    : `This has ${other.length} tokens, and the prompt has ${own.length}: they fall out of step at position ` +
      `${start}. Patching needs the same number, so try another word.`;
  return [
    html("div", { class: "chips" }, from > 0 && "… ", chips, to < other.length && " …"),
    html("p", { class: "hint", role: "status" }, verdict),
  ];
}
