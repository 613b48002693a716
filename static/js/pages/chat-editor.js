/**
 * The form's Chat mode: one block for each message.
 *
 * The blocks only edit the JSON in the `messages` box, which is what the form sends. So Back, a refusal
 * and signing in restore a conversation as they restore any other field.
 *
 * @import { Message } from "heatmap/components/message-blocks.js"
 */
import { createMessageBlocks, parseOrKeep } from "heatmap/components/message-blocks.js";
import { find } from "heatmap/lib/dom.js";

/** @param {HTMLFormElement} form */
export function startChatEditor(form) {
  /** @param {string} name */
  const field = (name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
  const source = field("messages");
  const [blocks, adder, toggle] = ["#message-blocks", "#add-message", "#edit-json"].map((id) => find(id));
  const fault = find("#json-fault");
  const editor = createMessageBlocks(blocks, save);
  /** @type {string | null} */
  let drawn = null;
  let editsJson = false;

  /** @param {Message[]} messages */
  function save(messages) {
    drawn = source.value = JSON.stringify(messages, null, 2);
    source.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** Draw the blocks anew if something else has changed the JSON. */
  function load() {
    if (source.value === drawn) return;
    const read = parseMessages(source.value);
    editsJson ||= !read;
    drawn = source.value;
    editor.show(read ?? []);
    draw();
  }

  function draw() {
    source.hidden = !editsJson;
    blocks.hidden = adder.hidden = editsJson;
    toggle.textContent = editsJson ? "Edit as messages" : "Edit as JSON";
  }

  /** The first switch to Chat brings along what was typed, and leaves a model that cannot chat. */
  function enterChat() {
    const typed = [
      { role: "system", content: field("system_prompt").value },
      { role: "user", content: field("prompt").value },
    ].filter(({ role, content }) => content || role === "user");
    if (!source.value.trim() && typed.some(({ content }) => content)) {
      save(typed);
      editor.show(typed);
    }
    const model = field("model");
    model.value = JSON.parse(blocks.dataset.chatModels ?? "{}")[model.value] ?? model.value;
  }

  adder.addEventListener("click", editor.add);
  toggle.addEventListener("click", () => {
    fault.hidden = !editsJson || parseMessages(source.value) !== null;
    if (!fault.hidden) return;
    editsJson = !editsJson;
    draw();
  });
  form.addEventListener("input", ({ target }) => {
    if (target === source) load();
  });
  form.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.name === "mode" && target.value === "chat") enterChat();
  });
  // A refusal links to the box, which may be hidden.
  addEventListener("hashchange", () => {
    if (location.hash === `#${source.id}` && !editsJson) blocks.querySelector("textarea")?.focus();
  });
  addEventListener("pageshow", load);
  load();
}

/**
 * @param {string} json
 * @returns {Message[] | null} Null for JSON that blocks cannot show.
 */
function parseMessages(json) {
  const read = parseOrKeep(json) ?? [];
  /** @param {any} one */
  const isPlain = (one) => typeof one?.role === "string" && typeof (one.content ?? "") === "string";
  return Array.isArray(read) && read.every(isPlain) ? read : null;
}
