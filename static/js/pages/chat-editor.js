/**
 * The form's Chat mode: one block for each message.
 *
 * The blocks only edit the JSON in the `messages` box, which is what the form sends. So Back, a refusal
 * and signing in restore a conversation as they restore any other field.
 *
 * @typedef {{ role: string, content?: unknown, tool_calls?: unknown }} Message
 */
import { find, html, setChildren } from "heatmap/lib/dom.js";

/** @type {Record<string, string>} */
const PLACEHOLDERS = {
  system: "How the model is to behave",
  developer: "How the model is to behave",
  user: "What the user says",
  assistant: "What the assistant said",
  tool: "What the tool returned",
};
const SHOWN_KEYS = ["role", "content", "tool_calls"];

/** @param {HTMLFormElement} form */
export function startChatEditor(form) {
  /** @param {string} name */
  const field = (name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
  const source = field("messages");
  const [blocks, adder, toggle] = ["#message-blocks", "#add-message", "#edit-json"].map((id) => find(id));
  const fault = find("#json-fault");
  /** @type {Message[]} */
  let messages = [];
  /** @type {string | null} */
  let drawn = null;
  let editsJson = false;

  function save() {
    drawn = source.value = JSON.stringify(messages, null, 2);
    source.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** Draw the blocks anew if something else has changed the JSON. */
  function load() {
    if (source.value === drawn) return;
    const read = parseMessages(source.value);
    editsJson ||= !read;
    [drawn, messages] = [source.value, read?.length ? read : [{ role: "user", content: "" }]];
    draw();
  }

  /** @param {number} [focused] The message that gets the caret. */
  function draw(focused) {
    source.hidden = !editsJson;
    blocks.hidden = adder.hidden = editsJson;
    toggle.textContent = editsJson ? "Edit as messages" : "Edit as JSON";
    setChildren(blocks, messages.map(block));
    if (focused !== undefined) blocks.children[focused].querySelector("textarea")?.focus();
  }

  /** @param {Message} message @param {number} index */
  function block(message, index) {
    /** @param {string} what */
    const named = (what) => ({ "aria-label": `${what} of message ${index + 1}`, autocomplete: "off" });
    /** @param {Partial<Message>} change */
    const edit = (change) => {
      Object.assign(message, change);
      save();
      describe();
    };
    const roles = [...new Set([...Object.keys(PLACEHOLDERS), message.role])];
    const role = html(
      "select",
      { ...named("Role"), onchange: () => edit({ role: role.value }) },
      roles.map((name) => html("option", { selected: name === message.role }, name)),
    );
    const content = html(
      "textarea",
      { ...named("Text"), rows: 2, dir: "auto", oninput: () => edit({ content: content.value }) },
      String(message.content ?? ""),
    );
    const calls = html(
      "textarea",
      {
        ...named("Tool calls"),
        class: "is-code",
        spellcheck: "false",
        oninput: () => edit({ tool_calls: parseOrKeep(calls.value) }),
      },
      typeof message.tool_calls === "string" ? message.tool_calls : JSON.stringify(message.tool_calls),
    );
    const note = html("span", { class: "hint" });
    const element = html(
      "li",
      { class: "message" },
      html("div", { class: "message-head" }, role, note, messages.length > 1 && remover(index)),
      content,
      Boolean(message.tool_calls) && calls,
    );

    function describe() {
      const isPrefill = message.role === "assistant" && index === messages.length - 1;
      const others = Object.keys(message).filter((key) => !SHOWN_KEYS.includes(key));
      element.dataset.role = message.role;
      content.placeholder = isPrefill ? "How the reply starts" : (PLACEHOLDERS[message.role] ?? "");
      note.textContent = [
        `messages[${index}]`,
        isPrefill && "the model continues this",
        Boolean(message.tool_calls) && "calls a tool",
        others.length && `with ${others.join(", ")}`,
      ]
        .filter(Boolean)
        .join(" · ");
    }
    describe();
    return element;
  }

  /** @param {number} index */
  function remover(index) {
    const onclick = () => {
      messages.splice(index, 1);
      save();
      draw(Math.min(index, messages.length - 1));
    };
    const label = `Remove message ${index + 1}`;
    return html("button", { type: "button", class: "link", "aria-label": label, onclick }, "Remove");
  }

  /** The first switch to Chat brings along what was typed, and leaves a model that cannot chat. */
  function enterChat() {
    const typed = [
      { role: "system", content: field("system_prompt").value },
      { role: "user", content: field("prompt").value },
    ].filter(({ role, content }) => content || role === "user");
    if (!source.value.trim() && typed.some(({ content }) => content)) {
      messages = typed;
      save();
      draw();
    }
    const model = field("model");
    model.value = JSON.parse(blocks.dataset.chatModels ?? "{}")[model.value] ?? model.value;
  }

  adder.addEventListener("click", () => {
    messages.push({ role: messages.at(-1)?.role === "user" ? "assistant" : "user", content: "" });
    save();
    draw(messages.length - 1);
  });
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

/**
 * Text that is not JSON yet is kept as it was typed, for the server to refuse.
 * @param {string} text
 * @returns {unknown}
 */
function parseOrKeep(text) {
  try {
    return text.trim() ? JSON.parse(text) : undefined;
  } catch {
    return text;
  }
}
