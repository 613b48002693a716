/**
 * One card for each variant: its name, model, prompt or messages, and settings.
 *
 * @import { Draft, FormPage, Setting, Variant } from "heatmap/pages/study-form/draft.js"
 */
import { dropdown, segmented } from "heatmap/components/controls.js";
import { createMessageBlocks } from "heatmap/components/message-blocks.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { applies, letterOf } from "heatmap/pages/study-form/draft.js";

const OTHERS_HELP =
  'Any other field of a trace, such as {"chat_template_kwargs": {"enable_thinking": false}}.';

/**
 * @param {Draft} draft
 * @param {FormPage} page
 * @param {() => void} onEdit
 */
export function startVariants(draft, { models, settings, max_variants }, onEdit) {
  const list = find("#variants");
  const usualTemperature = settings.find(({ name }) => name === "temperature")?.placeholder ?? "";
  /** @type {string[]} */
  let columns = [];
  /** @type {(() => void)[]} */
  let updates = [];

  /** @param {number} [focused] */
  function draw(focused) {
    const cards = draft.variants.map(card);
    updates = cards.map(({ update }) => update);
    setChildren(
      list,
      cards.map(({ element }) => element),
    );
    for (const update of updates) update();
    find("#add-variant").hidden = cards.length >= max_variants;
    if (focused !== undefined) find("input", cards[focused].element).focus();
  }

  /** @param {Variant} variant @param {number} index */
  function card(variant, index) {
    const title = `variant ${index + 1}`;
    const name = bound(
      variant,
      "name",
      html("input", { "aria-label": "Name", placeholder: `${letterOf(index)}, or a name`, dir: "auto" }),
    );
    const prompt = bound(
      variant,
      "prompt",
      html("textarea", { "aria-label": "Prompt", rows: 3, dir: "auto" }),
    );
    const conversation = bound(
      variant,
      "conversation",
      html("input", { "aria-label": "The column with each case’s messages", placeholder: "{{messages}}" }),
    );
    const blocks = html("ol", { class: "message-blocks stack is-tight", "aria-label": "Messages" });
    const editor = createMessageBlocks(blocks, (messages) => {
      variant.messages = messages;
      onEdit();
    });
    const adder = html(
      "button",
      { type: "button", class: "button is-small", onclick: editor.add },
      "Add a message",
    );
    const aliases = new Set([...models.map(({ alias }) => alias), variant.model]);
    const model = dropdown(
      "Model",
      [...aliases].map((alias) => [alias, models.find((one) => one.alias === alias)?.label ?? alias]),
      (alias) => change({ model: alias }),
    );
    const modes = segmented(
      "What to give the model",
      [
        ["text", "Text"],
        ["chat", "Chat"],
        ["column", "From a column"],
      ],
      (mode) => change(mode !== "text" && variant.mode !== mode ? { ...asChat(variant), mode } : { mode }),
    );
    const inserts = html("span", { class: "row inserts" });
    const serverNote = html("p", { class: "hint" }, "The cases are sent to the server that runs this model.");
    const boxes = settings.map((setting) => settingBox(setting, variant, `variant-${index}-${setting.name}`));
    const others = bound(
      variant,
      "others",
      html("textarea", { class: "is-code", rows: 1, spellcheck: "false" }),
    );
    const fold = html(
      "details",
      { class: "about", open: Object.values(variant.settings).some(Boolean) || Boolean(variant.others) },
      html("summary", {}, html("span", { class: "about-more" }, "Settings")),
      html(
        "div",
        { class: "fields" },
        boxes,
        field(`variant-${index}-others`, "Other fields, as JSON", others, OTHERS_HELP),
      ),
    );
    const element = html(
      "div",
      { class: "variant panel stack is-tight", role: "group", "aria-label": `Variant ${index + 1}` },
      html(
        "div",
        { class: "row" },
        name,
        model.element,
        html("a", { class: "hint", href: "/models/" }, "About the models"),
        modes.element,
        draft.variants.length > 1 && remover(index, title),
      ),
      prompt,
      conversation,
      blocks,
      html("div", { class: "row is-spread" }, inserts, adder),
      serverNote,
      fold,
      html("p", { class: "field-error", "data-errors": `variants[${index}]` }),
    );
    /** @type {EventTarget | null} */
    let lastFocused = null;
    blocks.addEventListener("focusin", ({ target }) => {
      lastFocused = target;
    });

    /** @param {string} text */
    function insert(text) {
      const texts = [...blocks.querySelectorAll("textarea")];
      const message = texts.find((one) => one === lastFocused) ?? texts[texts.length - 1];
      const box = { text: prompt, column: conversation }[variant.mode] ?? message;
      if (box === conversation) box.value = "";
      box.setRangeText(text, box.selectionStart ?? 0, box.selectionEnd ?? 0, "end");
      box.focus();
      box.dispatchEvent(new Event("input", { bubbles: true }));
    }

    /** @param {Partial<Variant>} changes */
    function change(changes) {
      Object.assign(variant, changes);
      // Not in `update`, which runs between the list's input and its change, and would undo the choice.
      model.set(variant.model);
      if (changes.messages) editor.show(variant.messages);
      update();
      onEdit();
    }

    function update() {
      const isChat = variant.mode === "chat";
      [prompt.hidden, conversation.hidden] = [variant.mode !== "text", variant.mode !== "column"];
      [blocks.hidden, adder.hidden] = [!isChat, !isChat];
      prompt.placeholder = `Message: {{${columns[0] ?? "text"}}}\nIs it a complaint? Answer:`;
      serverNote.hidden = !models.find(({ alias }) => alias === variant.model)?.isBehindServer;
      modes.set(variant.mode);
      for (const [place, box] of boxes.entries()) box.hidden = !applies(settings[place], variant, draft);
      find(`#variant-${index}-temperature`, fold).setAttribute(
        "placeholder",
        draft.task === "grade" ? "0" : usualTemperature,
      );
      const buttons = columns.map((column) =>
        html(
          "button",
          { type: "button", class: "chip", onclick: () => insert(`{{${column}}}`) },
          `{{${column}}}`,
        ),
      );
      const choose =
        variant.mode === "column" ? "The column that holds a list of messages" : "Insert a column";
      const hint = columns.length ? choose : "Write {{column}} where a case’s text goes.";
      setChildren(inserts, html("span", { class: "hint" }, hint), buttons);
    }

    model.set(variant.model);
    editor.show(variant.messages);
    return { element, update };
  }

  /**
   * The first switch to Chat brings along what was typed, and leaves a model that cannot chat.
   * @param {Variant} variant
   */
  function asChat({ prompt, messages, model }) {
    return {
      messages: messages.some(({ content }) => content) ? messages : [{ role: "user", content: prompt }],
      model: models.find(({ alias }) => alias === model)?.forChat ?? model,
    };
  }

  /** @param {number} index @param {string} title */
  function remover(index, title) {
    /** @param {MouseEvent} event */
    function onclick({ detail }) {
      // The second click of a double one would land on the next variant's button.
      if (detail > 1) return;
      draft.variants.splice(index, 1);
      draw(Math.max(0, index - 1));
      onEdit();
    }
    return html(
      "button",
      { type: "button", class: "link", "aria-label": `Remove ${title}`, onclick },
      "Remove",
    );
  }

  find("#add-variant").addEventListener("click", () => {
    draft.variants.push({ ...structuredClone(draft.variants[draft.variants.length - 1]), name: "" });
    draw(draft.variants.length - 1);
    onEdit();
  });
  draw();

  return {
    /** @param {string[]} [names] The columns that can be inserted. */
    update(names = columns) {
      columns = names;
      for (const update of updates) update();
    },
  };
}

/**
 * A box that shows one of an object's texts, and writes to it.
 * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Box
 * @param {Record<string, any>} holder
 * @param {string} key
 * @param {Box} box
 */
function bound(holder, key, box) {
  box.value = holder[key] ?? "";
  box.addEventListener("input", () => {
    holder[key] = box.value;
  });
  return box;
}

/**
 * @param {Setting} setting
 * @param {Variant} variant
 * @param {string} id
 */
function settingBox({ name, kind, label, help, placeholder }, variant, id) {
  const switches = Object.entries({ "": "Automatic", true: "On", false: "Off" });
  const box = {
    boolean: () =>
      html(
        "select",
        {},
        switches.map(([value, text]) => html("option", { value }, text)),
      ),
    text: () => html("textarea", { rows: 2, dir: "auto" }),
    strings: () => html("textarea", { rows: 1, class: "is-code", spellcheck: "false", placeholder }),
    json: () => html("textarea", { rows: 2, class: "is-code", spellcheck: "false", placeholder }),
    integer: () => html("input", { inputmode: "numeric", placeholder }),
    number: () => html("input", { placeholder }),
  }[kind]();
  return field(id, label, bound(variant.settings, name, box), help);
}

/**
 * @param {string} id
 * @param {string} label
 * @param {HTMLElement} box
 * @param {string} help
 */
function field(id, label, box, help) {
  box.id = id;
  box.setAttribute("aria-describedby", `${id}-help`);
  return html(
    "div",
    { class: `field${box instanceof HTMLTextAreaElement ? " is-wide" : ""}` },
    html("label", { for: id }, label),
    box,
    html("p", { class: "hint", id: `${id}-help` }, help),
  );
}
