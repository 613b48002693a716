/**
 * One neuron, which the URL names as `neuron=LAYER.INDEX`: the text in its colours, and what it writes.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { Piece } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ layer: number, index: number }} Neuron
 * @typedef {Piece & { weight: number }} Written
 * @typedef {{ activations: number[], promotes: Written[], suppresses: Written[] }} Reading
 * @typedef {ReturnType<typeof createNeuronPanel>} NeuronPanel
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { bar, table, titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { range, signed } from "heatmap/lib/numbers.js";
import { roundDivergingScale } from "heatmap/lib/scales.js";
import { shownRange } from "heatmap/lib/window.js";
import { createStudyLinks } from "heatmap/pages/trace/why/neuron-studies.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";

const LISTED = 10;

/** @param {Neuron} neuron */
const keyOf = ({ layer, index }) => `${layer}.${index}`;

/** @param {ViewContext} context */
export function createNeuronPanel(context) {
  const { trace, selection, source, closed, text } = context;
  const [slot, runner] = [createAnswerSlot(source.ask, closed), createRunner(context)];
  const studies = createStudyLinks(context);
  const heading = html("h3", { tabindex: -1 });
  const [finding, tables] = [html("p"), html("div", { class: "split is-dense" })];
  const off = html(
    "button",
    { type: "button", class: "button is-primary", onclick: switchItOff },
    "Switch off",
  );
  const close = html("button", { type: "button", class: "button is-small", onclick: onClose }, "Close");
  const content = html(
    "div",
    { class: "stack" },
    finding,
    tables,
    source.derive &&
      html(
        "div",
        { class: "row" },
        off,
        html("p", { class: "hint" }, "Runs this trace again with the neuron set to zero at every token."),
      ),
    runner.element,
    studies.element,
  );
  const element = html(
    "section",
    { class: "neuron-panel panel stack", "aria-label": "Neuron", hidden: true },
    toolbar(heading, close),
    slot.element,
  );
  /** @type {Element | null} */
  let key = null;
  /** @type {HTMLElement | null} Gets the focus back when the panel closes. */
  let openedBy = null;
  let isAwaited = selection.text("neuron") !== null;

  /** @returns {Neuron | null} */
  function named() {
    const [, layer, index] = selection.text("neuron")?.match(/^(\d{1,9})\.(\d{1,9})$/) ?? [];
    return layer === undefined ? null : { layer: Number(layer), index: Number(index) };
  }

  /** A button that opens a neuron here. @param {Neuron} neuron */
  function opener(neuron) {
    const attributes = { type: "button", class: "button is-small", "aria-label": `Neuron ${keyOf(neuron)}` };
    const button = html("button", attributes, keyOf(neuron));
    button.addEventListener("click", () => {
      [openedBy, isAwaited] = [button, true];
      selection.set({ neuron: keyOf(neuron), keep_colour: null });
      heading.focus({ preventScroll: true });
      element.scrollIntoView({ block: "nearest" });
    });
    return button;
  }

  function onClose() {
    selection.set({ neuron: null });
    openedBy?.focus();
  }

  function switchItOff() {
    const neuron = named();
    if (neuron) switchOff(context, runner, [neuron]);
  }

  /** @param {Reading} reading */
  function draw({ activations, promotes, suppresses }) {
    /** @type {(a: number, b: number) => number} */
    const stronger = (a, b) => Math.abs(activations[b]) - Math.abs(activations[a]);
    // The first token's values are often far larger than any other's, so it does not set the scale.
    const { start, end } = shownRange(trace);
    const [peak = 0, ...others] = range(Math.max(start, 1), end).sort(stronger);
    const largest = Math.abs(activations[peak]) || 1;
    const scale = roundDivergingScale(`Activation of neuron ${selection.text("neuron")}`, largest);
    key = legend(scale);
    text.paint({
      name: "Neuron",
      legend: key,
      swatchOf: (first, last) => scale.swatch(activations[range(first, last + 1).sort(stronger)[0]]),
    });
    // Where it is negative, it lowers the tokens that it otherwise raises.
    const [raised, lowered] = activations[peak] < 0 ? [suppresses, promotes] : [promotes, suppresses];
    setChildren(
      finding,
      activations[peak]
        ? [
            "After the first token, it is strongest as the model reads ",
            chip(trace.tokens[peak]),
            `, with ${signed(activations[peak])}. `,
            raised[0] && [
              "There it directly raises ",
              chip(raised[0]),
              " most, and lowers ",
              chip(lowered[0]),
              " most. ",
            ],
          ].flat()
        : "It is zero at every token after the first. ",
      html("span", { class: "hint" }, "The text above is coloured by it."),
    );
    const strongest = [peak, ...others].slice(0, LISTED).map((position) => [
      [chip(trace.tokens[position]), html("span", { class: "hint" }, ` ${position}`)],
      [signed(activations[position]), bar(activations[position] / largest, { isSigned: true })],
    ]);
    setChildren(
      tables,
      titled("Where it is strongest", table(["Token and position", "Activation"], strongest)),
      written("Promotes, when positive", promotes),
      written("Suppresses, when positive", suppresses),
    );
    if (isAwaited) requestAnimationFrame(() => element.scrollIntoView({ block: "nearest" }));
    isAwaited = false;
    return content;
  }

  return {
    /** A view's content and the panel. A link to a neuron opens on that neuron. @param {HTMLElement} content */
    beside: (content) => (named() ? [element, content] : [content, element]),
    opener,
    update() {
      const neuron = named();
      element.hidden = !neuron;
      if (neuron) {
        heading.textContent = `Neuron ${keyOf(neuron)}`;
        studies.show(neuron.layer, neuron.index);
      } else slot.show(null);
      if (!neuron || slot.ask("neuron", neuron, draw, () => {})) text.paint(null);
    },
    /** @returns {Figure | null} */
    figure: () =>
      slot.answer() && key
        ? {
            name: "Neuron",
            title: `${heading.textContent}: its activation as each token is read, and the tokens that it writes`,
            pictures: [key, text.snapshot(), finding, tables],
          }
        : null,
  };
}

/**
 * Run the trace again with these neurons at zero, on top of its own edits, and show the two side by side.
 * @param {ViewContext} context
 * @param {ReturnType<typeof createRunner>} runner
 * @param {(Neuron & { positions?: number[] })[]} neurons One without `positions` is off at every token.
 */
export function switchOff({ trace, source, token }, runner, neurons) {
  const edits = neurons.map((neuron) => ({ op: "zero", site: "neuron", ...neuron }));

  async function body() {
    const { params } = await source.request();
    const isSampled = params.continuation == null && params.continuation_token_ids == null;
    // The text before the selected token stays, so that both runs predict it from the same words.
    const step = token() - trace.prompt_length;
    return { edits: [...params.edits, ...edits], ...(isSampled && step > 0 && { from_step: step }) };
  }

  runner.compare("rerun", body());
}

/**
 * A copy of a list of neurons, with plain names in place of their buttons.
 * @param {Element} list
 */
export function forFigure(list) {
  const copy = /** @type {Element} */ (list.cloneNode(true));
  for (const button of copy.querySelectorAll("button"))
    button.replaceWith(button.closest("table") ? button.textContent : "");
  return copy;
}

/** @type {(title: string, tokens: Written[]) => HTMLElement | null} */
function written(title, tokens) {
  const rows = tokens.map((piece) => [chip(piece), signed(piece.weight)]);
  return rows.length ? titled(title, table(["Token", "Weight"], rows)) : null;
}
