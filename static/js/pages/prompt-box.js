/**
 * The tokens of the prompt and of the text to score, as they are typed.
 *
 * @import { Token } from "heatmap/lib/types.js"
 * @typedef {{ tokens: Token[], count: number, limit: number, warnings: string[] }} Preview
 */
import { createTokenPreview, typedText } from "heatmap/components/token-box.js";
import { tokenChips } from "heatmap/components/token-chips.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { handOver } from "heatmap/lib/handover.js";
import { createDebounce, messageOf, send } from "heatmap/lib/http.js";
import { whole } from "heatmap/lib/numbers.js";

const TYPING_PAUSE_MS = 150;
const TEXTS = ["prompt", "system_prompt", "model"];
const TEXT_MODE_ONLY = ["prompt", "system_prompt", "use_chat_template"];
const FIELDS = [...TEXTS, "use_chat_template", "add_bos", "messages", "tools", "chat_template_kwargs"];

export function startPromptBox() {
  const form = /** @type {HTMLFormElement} */ (find("#trace-form"));
  const preview = find("#token-preview");
  const debounce = createDebounce();
  const url = String(preview.dataset.url);
  // Only its server can tokenize for a model that is behind one.
  const request = () => (form.querySelector("[name=model] optgroup :checked") ? null : valuesOf(form));
  const updateScoredText = startScoredText(form, async (continuation, signal) => {
    const body = request();
    return body && send("POST", url, { ...body, continuation }, signal);
  });

  async function update() {
    updateScoredText();
    const signal = await debounce(TYPING_PAUSE_MS);
    if (signal.aborted) return;
    const body = request();
    if (!body?.prompt && !body?.messages) return setChildren(preview);
    try {
      setChildren(preview, drawPreview(await send("POST", url, body, signal)));
    } catch (error) {
      if (!signal.aborted) setChildren(preview, html("p", { class: "hint" }, messageOf(error)));
    }
  }

  form.addEventListener("input", ({ target }) => {
    if (target instanceof Element && [...FIELDS, "mode"].includes(target.getAttribute("name") ?? ""))
      update();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  document.querySelector("#to-study")?.addEventListener("click", () => {
    const { model, prompt, messages } = valuesOf(form) ?? {};
    if (model) handOver({ model, prompt, messages: Array.isArray(messages) ? messages : undefined });
  });
  addEventListener("pageshow", update);
  update();
}

/**
 * The fields of the chosen mode, as the API takes them. Null while one of them is half-typed JSON.
 * @param {HTMLFormElement} form
 */
function valuesOf(form) {
  const data = new FormData(form);
  const unused = data.get("mode") === "chat" ? TEXT_MODE_ONLY : ["messages"];
  const entries = FIELDS.filter((name) => data.get(name) && !unused.includes(name)).map((name) => [
    name,
    String(data.get(name)),
  ]);
  try {
    return Object.fromEntries(
      entries.map(([name, text]) => [name, TEXTS.includes(name) ? text : JSON.parse(text)]),
    );
  } catch {
    return null;
  }
}

/** @param {Preview} preview */
function drawPreview({ tokens, count, limit, warnings }) {
  return [
    tokenChips(tokens),
    html("p", { class: "hint", role: "status" }, `${whole(count)} of ${whole(limit)} tokens`),
    ...warnings.map((warning) => html("p", { class: "notice is-warning", role: "status" }, warning)),
  ];
}

/**
 * Make the form's "Text to score" a token box that follows the prompt.
 * @param {HTMLFormElement} form
 * @param {(continuation: string, signal?: AbortSignal) => Promise<{ tokens: Token[], continuation_tokens: Token[] } | null>} tokenize
 *   With the form's prompt and model. Null if it cannot be done now.
 * @returns {() => void} Call it when the prompt or the model has changed.
 */
function startScoredText(form, tokenize) {
  const field = form.elements.namedItem("continuation");
  if (!(field instanceof HTMLTextAreaElement)) return () => {};
  /** @type {Token | undefined} */
  let last;
  const preview = createTokenPreview(field, {
    before: () => last,
    async split(text, signal) {
      const found = await tokenize(text, signal);
      last = found?.tokens.at(-1);
      return found?.continuation_tokens ?? [];
    },
  });
  field.after(preview.element);
  form.addEventListener("formdata", ({ formData }) => {
    if (formData.has(field.name)) formData.set(field.name, typedText(field));
  });
  return preview.update;
}
