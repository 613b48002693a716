/**
 * Steering: add the difference between two texts' activations to the stream, and compare under the same seed.
 *
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Panel } from "heatmap/pages/trace/why.js"
 */
import { html } from "heatmap/lib/dom.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";

const USUAL_STRENGTH = 1;

/**
 * @param {ViewContext} context
 * @returns {Panel}
 */
export function createSteering(context) {
  const { shape } = context.trace.info;
  const runner = createRunner(context);
  const layers = shape?.num_layers ?? 1;
  const text = { required: true, dir: "auto", autocomplete: "off" };
  const toward = html("input", { ...text, placeholder: "It was wonderful" });
  const away = html("input", { ...text, placeholder: "It was terrible" });
  const layer = html("input", {
    type: "number",
    required: true,
    min: 0,
    max: layers - 1,
    value: layers >> 1,
  });
  const strength = html("input", {
    type: "number",
    required: true,
    step: "any",
    min: -1e4,
    max: 1e4,
    value: USUAL_STRENGTH,
  });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const edit = {
      op: "add",
      site: "resid_pre",
      layer: layer.valueAsNumber,
      plus: [toward.value],
      minus: [away.value],
      strength: strength.valueAsNumber,
    };
    const body = async () => ({ edits: [...(await context.source.request()).params.edits, edit] });
    runner.compare("rerun", body());
  }

  const fields = Object.entries({ Toward: toward, "Away from": away, Layer: layer, Strength: strength }).map(
    ([name, input]) => html("label", {}, html("span", {}, name), input),
  );
  const button = html("button", { class: "button" }, "Steer and compare");
  const guide =
    "The difference between the two texts is added to the input of that layer at every position, and the " +
    "trace is run again with the same seed. Use two phrases that differ in one idea: single words, or a high strength, often give nonsense.";
  return {
    element: html(
      "div",
      { class: "stack is-tight" },
      html("p", { class: "hint" }, guide),
      html("form", { class: "steering", onsubmit }, fields, button),
      runner.element,
    ),
    update() {},
  };
}
