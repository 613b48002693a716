/**
 * The form's "Text to score", as a token box that follows the prompt.
 *
 * @import { Token } from "heatmap/lib/types.js"
 */
import { createTokenPreview, typedText } from "heatmap/components/token-box.js";

/**
 * @param {HTMLFormElement} form
 * @param {(continuation: string, signal?: AbortSignal) => Promise<{ tokens: Token[], continuation_tokens: Token[] } | null>} tokenize
 *   With the form's prompt and model. Null if it cannot be done now.
 * @returns {() => void} Call it when the prompt or the model has changed.
 */
export function startScoredText(form, tokenize) {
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
