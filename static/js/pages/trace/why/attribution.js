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
import { decimal } from "heatmap/lib/numbers.js";
import { fit, quoted } from "heatmap/lib/tokens.js";
import { tokenName } from "heatmap/pages/trace/readings.js";
import { createAblator } from "heatmap/pages/trace/why/ablation.js";

/**
 * @param {ViewContext} context
 * @param {Alternative} alternative
 * @returns {Panel}
 */
export function createAttribution(context, alternative) {
  const { trace, selection, token, source, closed } = context;
  const headCount = trace.info.shape?.num_heads ?? 0;
  const ablator = createAblator(context);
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
  const content = html(
    "div",
    { class: "stack" },
    toolbar(finding, key),
    html(
      "div",
      { class: "beside" },
      html("div", { class: "stack is-tight" }, grid.element, ablator.element),
      tables,
    ),
  );
  const slot = createAnswerSlot(source.ask, closed);

  /** @param {number} layer @param {number} column */
  function marksAt(layer, column) {
    const part = partAt(layer, column);
    return part ? { isMarked: ablator.isPicked(part), isStruck: ablator.isOff(part) } : {};
  }

  /** @param {Shares} shares */
  function draw(shares) {
    const map = sharesMap(shares, "Share of the lead, in logits", kinds, marksAt);
    const [own, rival] = [trace.tokens[token()], alternative.piece()];
    const verb = shares.total < 0 ? " trails " : " leads ";
    setChildren(
      finding,
      chip(own),
      verb,
      rival ? chip(rival) : "the average token",
      ` by ${decimal(Math.abs(shares.total))} logits.`,
    );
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
    element: slot.element,
    update() {
      ablator.update();
      const reason = trace.info.unavailable.attribution;
      if (reason) slot.show(placeholder(reason));
      else slot.ask("attribution", { token: token(), versus_token_id: alternative.id() }, draw);
    },
    figure: () =>
      slot.answer() && {
        title: `Direct attribution of ${tokenName(trace, token())} to each head and MLP, in logits`,
        pictures: [
          finding,
          key,
          html("div", { class: "figure-row" }, grid.snapshot(), tables.cloneNode(true)),
        ],
      },
  };
}
