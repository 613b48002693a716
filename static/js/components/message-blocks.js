/**
 * A conversation to edit, with one block for each message.
 *
 * @typedef {{ role: string, content?: unknown, tool_calls?: unknown }} Message
 */
import { html, setChildren } from "heatmap/lib/dom.js";

/** @type {Record<string, string>} */
const PLACEHOLDERS = {
  system: "How the model is to behave",
  developer: "How the model is to behave",
  user: "What the user says",
  assistant: "What the assistant said",
  tool: "What the tool returned",
};
const SHOWN_KEYS = ["role", "content", "tool_calls"];

/**
 * @param {HTMLElement} list Holds the blocks.
 * @param {(messages: Message[]) => void} onChange
 */
export function createMessageBlocks(list, onChange) {
  /** @type {Message[]} */
  let messages = [];
  const save = () => onChange(messages);

  /** @param {number} [focused] The message that gets the caret. */
  function draw(focused) {
    setChildren(list, messages.map(block));
    if (focused !== undefined) list.children[focused].querySelector("textarea")?.focus();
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
        `Message ${index + 1}`,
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

  return {
    /** @param {Message[]} shown With none, there is one empty block to type in. */
    show(shown) {
      messages = shown.length ? shown : [{ role: "user", content: "" }];
      draw();
    },
    add() {
      messages.push({ role: messages.at(-1)?.role === "user" ? "assistant" : "user", content: "" });
      save();
      draw(messages.length - 1);
    },
  };
}

/**
 * Text that is not JSON yet is kept as it was typed, for the server to refuse.
 * @param {string} text
 * @returns {unknown}
 */
export function parseOrKeep(text) {
  try {
    return text.trim() ? JSON.parse(text) : undefined;
  } catch {
    return text;
  }
}
