/**
 * Where one neuron fires most in a study's cases. The link names it as `neuron=LAYER.INDEX`.
 *
 * @import { Scale } from "heatmap/lib/scales.js"
 * @import { Piece } from "heatmap/lib/types.js"
 * @import { Averaged } from "heatmap/pages/study/means.js"
 * @import { Context, Panel } from "heatmap/pages/study/types.js"
 * @typedef {{ case: number, position: number, activation: number, start: number, tokens: Piece[], activations: number[] }} Peak
 * @typedef {Averaged & { highest: Peak[], lowest: Peak[], mean: number, tokens: number, opening: number }} Peaks
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, segmented, toolbar } from "heatmap/components/controls.js";
import { legend } from "heatmap/components/legend.js";
import { placeholder } from "heatmap/components/slot.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { counted, signed } from "heatmap/lib/numbers.js";
import { roundDivergingScale } from "heatmap/lib/scales.js";
import { label, printable } from "heatmap/lib/tokens.js";
import { leftOut, variantChooser } from "heatmap/pages/study/means.js";
import { createOpener } from "heatmap/pages/study/opener.js";

const SIDES = /** @type {const} */ (["highest", "lowest"]);
const GUIDE =
  "A neuron often responds to several unrelated things, and these cases may show only one of them. " +
  "In many models a strongly negative value means as much as a positive one.";

/** @param {Peak} peak */
const tokenOf = ({ tokens, position, start }) => tokens[position - start];

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createNeuron(context) {
  const { study, source, selection } = context;
  // A trace's link names its model, which not every variant need have.
  const onModel = study.summary.variants.findIndex(({ model }) => model === selection.text("model"));
  const variant = variantChooser(context, "Variant", "searched", Math.max(0, onModel));
  const neuron = () => selection.text("neuron") ?? "";
  const side = () => selection.choice("side", SIDES);
  const sides = segmented(
    "Show",
    [
      ["highest", "Highest"],
      ["lowest", "Lowest"],
    ],
    (chosen) => selection.set({ side: chosen }),
  );
  const box = html("input", {
    required: true,
    pattern: "\\d+\\.\\d+",
    size: 9,
    title: "Its layer and index, such as 10.1793",
  });
  const form = html(
    "form",
    {
      class: "row",
      onsubmit(event) {
        event.preventDefault();
        selection.set({ neuron: box.value });
      },
    },
    html("label", { class: "control" }, html("span", {}, "Neuron"), box),
    html("button", { class: "button" }, "Find"),
  );
  const slot = createAnswerSlot(async (...question) => source.mean?.(...question));
  const [finding, key] = [html("p", { class: "finding" }), html("div")];
  const [list, detail] = [html("ol", { class: "worst-tokens" }), html("p", { class: "hint" })];
  const omitted = html("div", { class: "notice is-warning" });
  const content = html("div", { class: "stack is-tight" }, toolbar(finding, key), list, detail, omitted);

  /** @param {Peaks} found */
  function draw(found) {
    const peaks = found[side()];
    const largest = Math.max(...SIDES.map((name) => Math.abs(found[name][0].activation)));
    const scale = roundDivergingScale("Activation", largest);
    const [first] = peaks;
    setChildren(
      finding,
      `Over ${counted(found.cases, "case")}, neuron ${neuron()} is ${side()} at `,
      chip(tokenOf(first)),
      ` in case ${first.case + 1}: ${signed(first.activation, 2)}. Its mean over all tokens is ${signed(found.mean, 2)}.`,
    );
    setChildren(key, legend(scale));
    setChildren(
      list,
      peaks.map((peak) => peakItem(peak, scale)),
    );
    const texts = study.labels.length ? "prompts" : "prompts and the texts after them";
    const opening = found.opening
      ? `, after the ${counted(found.opening, "token")} that the cases begin with`
      : "";
    detail.textContent = `The search covered ${counted(found.tokens, "token")} of the ${texts}${opening}. ${GUIDE}`;
    setChildren(omitted, found.left_out.map(leftOut));
    return content;
  }

  /** @param {Peak} peak @param {Scale} scale */
  function peakItem(peak, scale) {
    const { open } = source;
    const opener =
      open &&
      createOpener("Open", `Open case ${peak.case + 1}`, async () => {
        const { url } = await open({ case: peak.case, variant: variant.index() });
        return `${url}?${new URLSearchParams({ view: "parts", neuron: neuron() })}`;
      });
    const tokens = peak.tokens.map((token, place) =>
      html(
        peak.start + place === peak.position ? "b" : "span",
        {
          class: scale.swatch(peak.activations[place]),
          title: `${label(token)}: ${signed(peak.activations[place], 2)}`,
        },
        printable(token.token.replaceAll("\n", "↵")),
      ),
    );
    const caption = [`Case ${peak.case + 1}: ${signed(peak.activation, 2)} at `, chip(tokenOf(peak))];
    return html(
      "li",
      {},
      html(
        "div",
        { class: "stack is-tight" },
        html("p", { class: "peak-text", dir: "auto" }, peak.start > 0 && "…", tokens),
        html("p", { class: "hint" }, caption),
        opener?.failure,
      ),
      opener?.button,
    );
  }

  return {
    element: html("div", { class: "stack" }, toolbar([form, sides.element, variant.element]), slot.element),
    update() {
      const [, layer, index] = /^(\d+)\.(\d+)$/.exec(neuron()) ?? [];
      if (document.activeElement !== box) box.value = neuron();
      variant.update();
      sides.set(side());
      if (study.is_running) slot.show(placeholder("The cases are searched once the study has ended."));
      else if (!layer) slot.show(placeholder("Give a neuron as its layer and index, such as 10.1793."));
      else slot.ask("neuron", { layer, index, variant: variant.index() }, draw);
    },
    figures() {
      const title = `Where neuron ${neuron()} is ${side()} under “${variant.name()}”`;
      const cases = /** @type {Element} */ (list.cloneNode(true));
      for (const button of cases.querySelectorAll("button")) button.remove();
      return content.isConnected ? [{ title, pictures: [finding, key, cases, detail, omitted] }] : [];
    },
  };
}
