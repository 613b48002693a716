/**
 * What the form holds, as it was typed, and its way to and from the body of `POST /api/studies/`.
 *
 * @import { Handover } from "heatmap/lib/handover.js"
 * @import { Message } from "heatmap/components/message-blocks.js"
 *
 * @typedef {object} Setting A field of a trace that has a box of its own.
 * @property {string} name
 * @property {"integer" | "number" | "boolean" | "text" | "strings" | "json"} kind
 * @property {string} label
 * @property {string} help
 * @property {string} placeholder
 * @property {boolean} isSampling It matters only to generated text.
 *
 * @typedef {object} Variant
 * @property {string} name
 * @property {string} model
 * @property {string} mode "text", "chat" or "column". What the others hold is kept, but not sent.
 * @property {string} prompt
 * @property {Message[]} messages
 * @property {string} [conversation] The placeholder of the column that holds each case's messages.
 * @property {Record<string, string>} settings
 * @property {string} others Any further fields, as JSON.
 *
 * @typedef {{ name: string, spellings: string[] }} Label
 *
 * @typedef {object} Draft
 * @property {string} pasted
 * @property {boolean} [hasNoHeader] The first row of the file or the pasted cells is a case.
 * @property {string | null} casesFrom The id of the study whose cases are run again.
 * @property {Variant[]} variants
 * @property {string} task "labels", "grade", "generate" or "compare".
 * @property {Label[]} labels
 * @property {string} expected The right label.
 * @property {{ expected: string | null, answer: string, contains: boolean, isChosen: boolean }} [grading]
 *   For written answers. Until `isChosen`, it follows the cases.
 * @property {Record<string, string>} sharing
 *
 * @typedef {{ variants: Record<string, any>[], labels?: Record<string, string[]> | null, expected?: string | null, answer?: string, match?: string }} Definition
 *
 * @typedef {object} FormPage What the server tells the form.
 * @property {Definition & { pasted?: string, cases_from?: string }} start
 * @property {{ alias: string, label: string, forChat: string, isBehindServer: boolean }[]} models The default comes first.
 * @property {Setting[]} settings
 * @property {number} max_bytes
 * @property {number} max_variants
 */
import { Refusal } from "heatmap/lib/http.js";

const ESCAPE = /\\(?:[nrtbf\\]|u00[0-9a-f]{2})/gi;

/**
 * @param {FormPage} page
 * @returns {Draft}
 */
export function draftOf({ start, models, settings }) {
  const labels = Object.entries(start.labels ?? {}).map(([name, spellings]) => ({ name, spellings }));
  const variants = start.variants.map(({ name, model, prompt, messages, ...rest }) => {
    // A graded study that is run again keeps the temperature that it had by default.
    if (start.answer)
      rest.temperature ??= Number(settings.find((one) => one.name === "temperature")?.placeholder);
    const isColumn = typeof messages === "string";
    const boxed = settings.filter((setting) => setting.name in rest);
    const others = Object.entries(rest).filter(([key]) => !boxed.some((setting) => setting.name === key));
    return {
      name: name ?? "",
      model: model ?? models[0].alias,
      mode: isColumn ? "column" : messages ? "chat" : "text",
      prompt: prompt ?? "",
      messages: isColumn ? [] : (messages ?? []),
      conversation: isColumn ? messages : "",
      settings: Object.fromEntries(boxed.map((setting) => [setting.name, typed(rest[setting.name])])),
      others: others.length ? JSON.stringify(Object.fromEntries(others)) : "",
    };
  });
  return {
    pasted: start.pasted ?? "",
    casesFrom: start.cases_from ?? null,
    variants,
    task: start.answer ? "grade" : start.labels === null ? "generate" : "labels",
    labels,
    expected: start.answer ? "" : (start.expected ?? ""),
    ...(start.answer && {
      grading: {
        expected: start.expected ?? "",
        answer: start.answer,
        contains: start.match === "contains",
        isChosen: true,
      },
    }),
    sharing: {},
  };
}

/**
 * @param {Draft} draft
 * @param {Setting[]} settings
 * @returns {Definition}
 */
export function definitionOf(draft, settings) {
  const variants = draft.variants.map((variant, index) => {
    const messages = variant.mode === "chat" ? variant.messages : (variant.conversation ?? "");
    const given = settings.filter((one) => applies(one, variant, draft) && variant.settings[one.name]);
    return {
      name: variant.name.trim(),
      model: variant.model,
      ...(variant.mode === "text" ? { prompt: variant.prompt } : { messages }),
      ...Object.fromEntries(given.map(({ name, kind }) => [name, converted(variant.settings[name], kind)])),
      ...othersOf(variant, index),
    };
  });
  if (draft.task === "generate") return { variants };
  if (draft.task === "grade" && draft.grading) {
    const { expected, answer, contains } = draft.grading;
    const match = expected ? (contains && answer !== "number" ? "contains" : "equal") : undefined;
    // A sampled answer's grade would be partly luck.
    return { variants: variants.map((one) => ({ temperature: 0, ...one })), expected, answer, match };
  }
  const labels = draft.labels.filter(({ name, spellings }) => name.trim() || spellings.some(Boolean));
  const names = labels.map(({ name }) => name.trim());
  const repeated = names.find((name, place) => names.indexOf(name) < place);
  if (names.includes("")) throw fieldError("labels", "Give each label a name.");
  if (repeated)
    throw fieldError("labels", `Two labels are named “${repeated}”. Put their spellings under one.`);
  return {
    variants,
    labels: Object.fromEntries(
      labels.map(({ spellings }, place) => [names[place], spellings.filter(Boolean)]),
    ),
    ...(draft.expected && { expected: draft.expected }),
  };
}

/**
 * Labels are scored and not sampled, and a chat's messages say what the template fields would.
 * @param {Setting} setting
 * @param {Variant} variant
 * @param {Draft} draft
 */
export function applies({ name, isSampling }, { mode }, { task }) {
  if (isSampling) return task === "generate" || task === "grade";
  return mode === "text" || !["system_prompt", "use_chat_template"].includes(name);
}

/** @param {number} index */
export function letterOf(index) {
  return String.fromCharCode(65 + index);
}

/**
 * @param {string} field
 * @param {string} message
 */
export function fieldError(field, message) {
  return new Refusal(message, 400, { [field]: [message] });
}

/**
 * @param {Variant} variant
 * @param {number} index
 */
function othersOf({ others }, index) {
  try {
    const read = JSON.parse(others.trim() || "{}");
    if (read?.constructor === Object) return read;
  } catch {}
  throw fieldError(
    `variants[${index}]`,
    'Other fields must be a JSON object, such as {"logit_bias": {"198": -100}}.',
  );
}

/** @param {unknown} value */
function typed(value) {
  if (value?.constructor === Object) return JSON.stringify(value);
  if (!Array.isArray(value)) return String(value ?? "");
  return value.map((line) => JSON.stringify(line).slice(1, -1).replaceAll('\\"', '"')).join("\n");
}

/**
 * What cannot be converted goes on as it is, for the site to word the fault.
 * @param {string} text
 * @param {Setting["kind"]} kind
 */
function converted(text, kind) {
  if (kind === "text") return text;
  if (kind === "boolean") return text === "true";
  if (kind === "json") {
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  }
  if (kind !== "strings") return text.trim() && Number.isFinite(Number(text)) ? Number(text) : text;
  const lines = text.split("\n").filter(Boolean);
  return lines.map((line) => line.replace(ESCAPE, (escaped) => JSON.parse(`"${escaped}"`)));
}

/**
 * What was typed in the prompt box fills an empty first variant, or else becomes another.
 * @param {Draft} draft
 * @param {Handover} handover
 * @param {FormPage} page
 */
export function addHandover({ variants }, handover, page) {
  const [brought] = draftOf({ ...page, start: { variants: [handover] } }).variants;
  /** @param {Variant} variant */
  const textOf = ({ prompt, messages, conversation }) =>
    [prompt, conversation, ...messages.map(({ content }) => content)].join("");
  const { model, mode, prompt, messages } = brought;
  if (!textOf(variants[0])) Object.assign(variants[0], { model, mode, prompt, messages });
  else if (textOf(brought) && !variants.some((one) => textOf(one) === textOf(brought)))
    variants.push(brought);
}
