/**
 * The values of a JSON answer, least likely first, tied to the text. A local model also scores a field's options.
 *
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 *
 * @typedef {object} Field
 * @property {string} path
 * @property {string | number | boolean | null} value
 * @property {string} text
 * @property {number | null} start
 * @property {number | null} end
 * @property {number | null} logprob
 * @property {number | null} model_logprob
 * @property {boolean} is_cut_short
 * @property {boolean} has_options
 * @typedef {{ fields: Field[], basis: string, is_cut_short: boolean }} Fields
 * @typedef {{ value: Field["value"], logprob: number, share: number, is_chosen: boolean }} Option
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { legend } from "heatmap/components/legend.js";
import { bar, table } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { chance, counted, percent, whole } from "heatmap/lib/numbers.js";
import { canRunModel } from "heatmap/lib/pins.js";
import { COLOUR_MODES } from "heatmap/lib/scales.js";
import { excerpt, fit, printable } from "heatmap/lib/tokens.js";

const FIRST_ROWS = 12;
const { scale } = COLOUR_MODES.probability;
// In nats. The schema made a visible difference to a value's probability.
const NOTABLE_GAP = 0.1;
// It more than doubled it.
const WIDE_GAP = Math.LN2;
const LONG_TOKENS = 8;

/** @param {Field} field */
const spelled = ({ value, text }) => (typeof value === "string" ? excerpt(value) : fit(text, 44));
/** @param {Field["value"]} value */
const optionName = (value) => (typeof value === "string" ? excerpt(value) : String(value));
/** @param {Field} field */
const nameOf = ({ path }) => html("code", {}, path === "$" ? "The answer" : printable(path));
/** @param {Field} field */
const schemaGap = ({ logprob, model_logprob }) => (logprob ?? 0) - (model_logprob ?? 0);

/** @param {Field} field */
function stated(field) {
  const basis = ` among the allowed tokens, and ${chance(field.model_logprob)} under the model`;
  return [
    html("b", {}, nameOf(field)),
    ": ",
    html("bdi", {}, spelled(field)),
    ` has ${chance(field.logprob)}${schemaGap(field) > NOTABLE_GAP ? basis : ""}.`,
  ];
}

/** Those with no probability come last. @param {Field[]} fields */
const leastLikelyFirst = (fields) => fields.toSorted((a, b) => (a.logprob ?? 1) - (b.logprob ?? 1));

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount({ trace, selection, token, source, closed, text }) {
  const slot = createAnswerSlot(source.ask, closed);
  const options = createAnswerSlot(source.ask, closed);
  const canScore = trace.id ? canRunModel(trace) : source.canAnswer("options");
  const key = () => legend(scale, { from: "Likely", to: "Unlikely" });
  /** @type {Map<Field, HTMLElement>} */
  let buttons = new Map();

  /** The field that holds the selected token, or else the least likely. @param {Field[]} fields */
  function selected(fields) {
    const step = selection.text("token") === null ? -1 : token() - trace.prompt_length;
    const holding = fields.filter(({ start, end }) => start !== null && start <= step && step < (end ?? 0));
    // One token can hold parts of two values.
    const named = holding.find(({ path }) => path === selection.text("field"));
    return named ?? holding[0] ?? leastLikelyFirst(fields)[0];
  }

  /** @param {Fields} answer */
  function finding({ fields, is_cut_short }) {
    const [least] = leastLikelyFirst(fields);
    const cut = is_cut_short && " The answer was cut short, so these are the fields that it has.";
    if (least.logprob === null)
      return [`${counted(fields.length, "field")}, with no probabilities: none were given for them.`, cut];
    const [steered] = fields.toSorted((a, b) => schemaGap(b) - schemaGap(a));
    const length = (least.end ?? 0) - (least.start ?? 0);
    return [
      fields.length > 1 ? "The least likely field is " : "The only field is ",
      ...stated(least),
      length > LONG_TOKENS && ` It is ${whole(length)} tokens long, and any long text is unlikely.`,
      ...(steered !== least && schemaGap(steered) > WIDE_GAP
        ? [" The schema steered ", ...stated(steered)]
        : []),
      cut,
    ];
  }

  /** @param {Field} field */
  function button(field) {
    const position = trace.prompt_length + (field.start ?? 0);
    const onclick = () => selection.set({ token: position, field: field.path });
    const made = html("button", { type: "button", class: "link", onclick }, nameOf(field));
    buttons.set(field, made);
    return made;
  }

  /** @param {Field[]} fields @param {(field: Field) => Element} label */
  function listing(fields, label) {
    const hasSchema = fields.some((field) => schemaGap(field) > 0);
    const ordered = leastLikelyFirst(fields);
    const rows = ordered
      .slice(0, selection.flag("all_fields") ? undefined : FIRST_ROWS)
      .map((field) => [
        field.start === null ? nameOf(field) : label(field),
        [html("bdi", {}, spelled(field)), field.is_cut_short && " (cut short)"],
        [chance(field.logprob), field.logprob !== null && bar(Math.exp(field.logprob))],
        ...(hasSchema ? [chance(field.model_logprob)] : []),
        whole(field.start === null ? null : (field.end ?? 0) - field.start),
      ]);
    const numbers = hasSchema ? ["Among allowed", "Under the model"] : ["Probability"];
    return html("div", { class: "fields-table" }, table(["Field", "Value", ...numbers, "Tokens"], rows));
  }

  /** @param {{ path: string, options: Option[] }} scored */
  function drawOptions({ path, options }) {
    const ordered = options.toSorted((a, b) => b.logprob - a.logprob);
    const total = ordered.reduce((sum, { logprob }) => sum + Math.exp(logprob), 0);
    const rows = ordered
      .filter((option, place) => place < FIRST_ROWS || option.is_chosen)
      .map(({ value, logprob, share, is_chosen }) => [
        [html(is_chosen ? "b" : "span", {}, html("bdi", {}, optionName(value))), is_chosen && " (written)"],
        [percent(share), bar(share)],
        chance(logprob),
      ]);
    const rest = ordered.length - rows.length;
    return html(
      "div",
      { class: "stack is-tight" },
      html("h3", {}, "The options of ", html("code", {}, printable(path)), ", each scored whole"),
      table(["Option", "Among the options", "Under the model"], rows),
      html(
        "p",
        { class: "hint" },
        rest > 0 && `Not shown: ${counted(rest, "less likely option")}. `,
        `The model gives the options ${percent(Math.min(total, 1))} together. `,
        "Each is read in the tokenizer’s spelling, and the written one also in the tokens that it came in. " +
          "A schema steers token by token, and can lead to other tokens, so these shares can differ from " +
          "the field’s probability.",
      ),
    );
  }

  /** @param {Fields} answer */
  function follow({ fields }) {
    if (!fields.length) return;
    const current = selected(fields);
    for (const [field, made] of buttons) made.ariaPressed = String(field === current);
    const spans = fields
      .filter(({ start }) => start !== null)
      .map((field) => ({
        start: trace.prompt_length + (field.start ?? 0),
        end: trace.prompt_length + (field.end ?? 0),
        swatch: scale.swatch(field.logprob === null ? null : Math.exp(field.logprob)),
        isMarked: field === current,
      }));
    text.paint(spans.length ? { name: "Fields", legend: key(), spans } : null);
    if (canScore && current.has_options)
      options.ask("options", { path: current.path }, drawOptions, () => {});
    else if (canScore && fields.some(({ has_options }) => has_options))
      options.show(html("p", { class: "hint" }, "Select an enum or a boolean to see its options scored."));
  }

  /** @param {Fields} answer */
  function draw(answer) {
    const { fields, basis } = answer;
    if (!fields.length)
      return html("p", { class: "cause-finding" }, "This answer holds no JSON with a value in it.");
    buttons = new Map();
    const isAll = selection.flag("all_fields");
    const onclick = () => selection.set({ all_fields: !isAll });
    const content = html(
      "div",
      { class: "stack" },
      html("p", { class: "cause-finding" }, finding(answer)),
      listing(fields, button),
      fields.length > FIRST_ROWS &&
        html(
          "p",
          {},
          html(
            "button",
            { type: "button", class: "button is-small", onclick },
            isAll ? `Show only the ${FIRST_ROWS} least likely` : `Show all ${whole(fields.length)} fields`,
          ),
        ),
      options.element,
      html(
        "p",
        { class: "hint" },
        "A field’s probability is that of these very tokens, so a long text is always unlikely. It is not " +
          "the chance that the value is right.",
        basis !== "model" &&
          " These probabilities are as reported, and may include a temperature or a schema.",
      ),
    );
    follow(answer);
    return content;
  }

  return {
    element: slot.element,
    update(changed) {
      if (changed?.has("all_fields")) slot.show(null);
      slot.ask("fields", {}, draw, follow);
    },
    figure() {
      const [answer, scored] = [slot.answer(), options.answer()];
      if (!answer?.fields.length) return null;
      const headline = html("p", { class: "cause-finding" }, finding(answer));
      const pictures = [headline, key(), text.snapshot(), listing(answer.fields, nameOf)];
      return {
        name: "Fields",
        title: "The probability of each field of the answer",
        pictures: scored ? [...pictures, drawOptions(scored)] : pictures,
      };
    },
  };
}
