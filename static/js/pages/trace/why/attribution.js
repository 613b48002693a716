/**
 * Direct attribution: each head's and MLP's share in the token's lead. A picked part can be switched off.
 *
 * @import { Shares } from "heatmap/components/shares-map.js"
 * @import { Part } from "heatmap/pages/trace/why/ablation.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @import { Alternative, Panel } from "heatmap/pages/trace/why.js"
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, toolbar } from "heatmap/components/controls.js";
import { createGrid } from "heatmap/components/grid.js";
import { legend } from "heatmap/components/legend.js";
import { sharesMap } from "heatmap/components/shares-map.js";
import { placeholder } from "heatmap/components/slot.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { asLikelyAs, chance, decimal } from "heatmap/lib/numbers.js";
import { fit, quoted } from "heatmap/lib/tokens.js";
import { tokenName } from "heatmap/pages/trace/readings.js";
import { createAblator } from "heatmap/pages/trace/why/ablation.js";
import { createNeuronPanel } from "heatmap/pages/trace/why/neuron-panel.js";
import { createNeuronShares } from "heatmap/pages/trace/why/neuron-shares.js";
import { mountWithRival } from "heatmap/pages/trace/why.js";

/** @param {ViewContext} context */
export const mount = (context) => mountWithRival(context, createAttribution);

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @returns {Panel}
 */
function createAttribution(context, alternative) {
  const { trace, selection, token, source, closed } = context;
  const headCount = trace.info.shape?.num_heads ?? 0;
  const ablator = createAblator(context);
  const panel = createNeuronPanel(context);
  const neurons = createNeuronShares(context, alternative, panel);
  const kinds = trace.info.layers_without_attention;
  /** @type {(layer: number, column: number) => Part | null} Null where there is nothing to switch off. */
  function partAt(layer, column) {
    if (column === headCount) return { layer, head: "mlp" };
    return column < headCount && !kinds[layer] ? { layer, head: column } : null;
  }
  const grid = createGrid({
    label: "Each part's share",
    onPick({ row, column }, how) {
      const part = partAt(row, column);
      selection.set(part ?? { layer: row, head: column }, { isStep: true });
      if (part && !how.isStep && slot.answer()) ablator.toggle(part);
    },
  });
  grid.element.classList.add("is-tall");
  const [finding, key, tables] = [
    html("p", { class: "finding" }),
    html("div"),
    html("div", { class: "stack" }),
  ];
  const total = html("p", { class: "hint" });
  const content = html(
    "div",
    { class: "stack" },
    toolbar(finding, key),
    html(
      "div",
      { class: "beside" },
      html("div", { class: "stack is-tight" }, grid.element, total, ablator.element, neurons.element),
      tables,
    ),
  );
  const slot = createAnswerSlot(source.ask, closed);

  /** @param {number} layer @param {number} column */
  function marksAt(layer, column) {
    const part = partAt(layer, column);
    return part ? { isMarked: ablator.isPicked(part), isStruck: ablator.isOff(part) } : {};
  }

  /**
   * The shares leave out a model's soft cap, so the two probabilities are used wherever both are known.
   * @param {Shares} shares
   */
  function lead({ total }) {
    const [own, other] = [trace.tokens[token()].logprob, alternative.logprob()];
    return own === null || other === null ? total : own - other;
  }

  /** @param {Shares} shares */
  function draw(shares) {
    const map = sharesMap(shares, "Share of the lead, in logits", kinds, marksAt);
    const [own, rival] = [trace.tokens[token()], alternative.piece()];
    const standing = rival
      ? [` is ${asLikelyAs(lead(shares))} `, chip(rival), "."]
      : [` had a chance of ${chance(own.logprob)}.`];
    const pushes = [
      map.mostFor && ` ${map.mostFor} pushed for it most.`,
      map.mostAgainst && ` ${map.mostAgainst} pushed against it most.`,
    ];
    setChildren(finding, chip(own), standing, pushes);
    total.textContent =
      `The shares are in logits, and add up to its ${shares.total < 0 ? "gap behind" : "lead over"} ` +
      `${rival ? quoted(rival) : "the average token"}: ${decimal(Math.abs(shares.total))} logits. ` +
      "A share of +1 makes it 2.7 times as likely.";
    setChildren(
      key,
      legend(map.scale, {
        from: rival ? `For ${fit(quoted(rival), 18)}` : "Against it",
        to: `For ${fit(quoted(own), 18)}`,
      }),
    );
    setChildren(tables, map.tables);
    grid.draw(map.data);
    const { rows, columns } = map.data;
    const column = selection.text("head") === "mlp" ? headCount : selection.index("head", columns);
    grid.select(column === null ? {} : { row: selection.index("layer", rows), column });
    return content;
  }

  return {
    element: html("div", { class: "stack" }, panel.beside(slot.element)),
    update() {
      ablator.update();
      const reason = trace.info.unavailable.attribution;
      panel.update();
      if (reason) return slot.show(placeholder(reason));
      slot.ask("attribution", { token: token(), versus_token_id: alternative.id() }, draw);
      neurons.update();
    },
    figures: () => [
      slot.answer() && {
        title: `Direct attribution of ${tokenName(trace, token())} to each head and MLP, in logits`,
        pictures: [
          finding,
          key,
          html("div", { class: "figure-row" }, grid.snapshot(), tables.cloneNode(true), neurons.snapshot()),
          total,
        ],
      },
      panel.figure(),
    ],
  };
}
