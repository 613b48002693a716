/**
 * What is sampled and counted. The settings live in the link, and change only when the form is sent.
 *
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 */
import { answerRuleInput } from "heatmap/components/answer-rule.js";
import { dropdown } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";

const COUNTS = [8, 16, 32, 64, 128, 256];
const USUAL = { answer: "text", samples: 32 };

/**
 * @param {ViewContext} context
 * @param {() => void} onApply Called after the link has been changed, or if nothing had to be.
 */
export function createSettings({ trace, selection, source }, onApply) {
  // An offline file opens on samples that it holds.
  const held = source.heldQueries("outcomes").find((one) => one.get("steps") === "0");
  const usual = held ? { answer: held.get("answer") ?? "", samples: Number(held.get("samples")) } : USUAL;
  const { params } = trace.info;
  const ownTemperature =
    params?.continuation || params?.continuation_token_ids ? null : params?.temperature || 1;

  function query() {
    const given = selection.text("sample_temperature") ?? held?.get("temperature");
    const temperature = given && Number.isFinite(Number(given)) ? Number(given) : null;
    return {
      answer: selection.text("answer") || usual.answer,
      samples: selection.index("samples", 257) || usual.samples,
      temperature: temperature === ownTemperature ? null : temperature,
    };
  }

  const draft = query();
  const rule = answerRuleInput({
    value: draft.answer,
    onChange: (answer) => Object.assign(draft, { answer }),
  });
  const counts = dropdown(
    "Samples",
    [...new Set([...COUNTS, draft.samples])].sort((a, b) => a - b).map((count) => [count, String(count)]),
    (samples) => Object.assign(draft, { samples: Number(samples) }),
  );
  const temperature = html("input", {
    type: "number",
    min: 0,
    max: 5,
    step: "any",
    placeholder: ownTemperature,
  });

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    selection.set({
      answer: draft.answer !== usual.answer && draft.answer,
      samples: draft.samples !== usual.samples && draft.samples,
      sample_temperature: temperature.value || null,
    });
    onApply();
  }

  const element = html(
    "form",
    { class: "row outcome-settings", onsubmit },
    rule.element,
    counts.element,
    html("label", { class: "control" }, html("span", {}, "Temperature"), temperature),
    html("button", { class: "button" }, "Apply"),
  );
  return {
    element,
    query,
    /** Put the link's settings in the form. */
    show() {
      Object.assign(draft, query());
      rule.set(draft.answer);
      counts.set(draft.samples);
      temperature.value = String(draft.temperature ?? "");
    },
  };
}
