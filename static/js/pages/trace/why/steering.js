/**
 * Steering: add the difference between two texts' activations to the stream, and compare under the same seed.
 * The URL holds what is typed, so that it is still there after Back.
 *
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 */
import { html } from "heatmap/lib/dom.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";

const USUAL_STRENGTH = 1;
// At most 9 bytes each in a URL, so that two phrases stay within what a server takes.
const LONGEST_PHRASE = 150;

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { trace, selection, source } = context;
  const runner = createRunner(context);
  const layers = trace.info.shape?.num_layers ?? 1;
  const text = { required: true, dir: "auto", autocomplete: "off" };
  const number = { type: "number", required: true };
  const toward = html("input", { ...text, name: "toward", placeholder: "It was wonderful" });
  const away = html("input", { ...text, name: "away", placeholder: "It was terrible" });
  const layer = html("input", {
    ...number,
    name: "steer_layer",
    min: 0,
    max: layers - 1,
    value: layers >> 1,
  });
  const strength = html("input", {
    ...number,
    name: "strength",
    step: "any",
    min: -1e4,
    max: 1e4,
    value: USUAL_STRENGTH,
  });
  const inputs = [toward, away, layer, strength];

  /** The history entry keeps a phrase of any length, and the URL those that a link can carry. */
  function remember() {
    const typed = inputs.map(({ name, value, defaultValue }) => [
      name,
      value !== defaultValue && value.length <= LONGEST_PHRASE && value,
    ]);
    selection.set(Object.fromEntries(typed), { isStep: true });
    const long = inputs.filter(({ value }) => value.length > LONGEST_PHRASE);
    if (long.length)
      history.replaceState(Object.fromEntries(long.map(({ name, value }) => [name, value])), "");
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    remember();
    const edit = {
      op: "add",
      site: "resid_pre",
      layer: layer.valueAsNumber,
      plus: [toward.value],
      minus: [away.value],
      strength: strength.valueAsNumber,
    };
    const body = async () => ({ edits: [...(await source.request()).params.edits, edit] });
    runner.compare("rerun", body());
  }

  const fields = Object.entries({ Toward: toward, "Away from": away, Layer: layer, Strength: strength }).map(
    ([name, input]) => html("label", {}, html("span", {}, name), input),
  );
  const button = html("button", { class: "button is-primary" }, "Steer and compare");
  const guide =
    "Use two phrases that differ in one idea. Single words, or a high strength, often give nonsense.";
  return {
    element: html(
      "div",
      { class: "stack is-tight" },
      html("form", { class: "steering", onsubmit, onchange: remember }, fields, button),
      html("p", { class: "hint" }, guide),
      runner.element,
    ),
    update(changed) {
      if (changed) return;
      for (const input of inputs)
        input.value = selection.text(input.name) ?? history.state?.[input.name] ?? input.defaultValue;
    },
  };
}
