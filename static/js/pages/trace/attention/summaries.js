/**
 * The selected token's attention in every layer, as means over the heads.
 *
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {"self_weight" | "bos_weight" | "entropy" | "q_norm" | "k_norm" | "v_norm" | "qk_alignment_angle"} Field
 */
import { titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";

import { createLayerChart } from "heatmap/pages/trace/readings.js";

/** @type {{ title: string, fields: [Field, string][], isShare?: boolean }[]} */
const CHARTS = [
  {
    title: "Weight on",
    fields: [
      ["bos_weight", "first token"],
      ["self_weight", "itself"],
    ],
    isShare: true,
  },
  { title: "Entropy, nats", fields: [["entropy", "entropy"]] },
  {
    title: "Norm of",
    fields: [
      ["q_norm", "Q"],
      ["k_norm", "K"],
      ["v_norm", "V"],
    ],
  },
  { title: "Angle from Q to its top K, degrees", fields: [["qk_alignment_angle", "angle"]] },
];

/** @param {ViewContext} context */
export function createSummaries({ parts: { attention }, selection, token }) {
  // An imported file may lack Q, K and V.
  const charts = CHARTS.map((chart) => ({
    ...chart,
    fields: chart.fields.filter(([field]) => attention[field]),
  }))
    .filter(({ fields }) => fields.length)
    .map((chart) => ({ ...chart, ...createLayerChart(selection, attention.layers, chart.title) }));
  const holder = html(
    "div",
    { class: "split" },
    charts.map(({ element }) => element),
  );
  const element = titled("Each layer, averaged over its heads", holder);
  return {
    element,
    draw() {
      const reading = token() - attention.first_token;
      element.hidden = !attention.entropy[reading];
      if (element.hidden) return;
      for (const { title, fields, isShare, draw } of charts) {
        draw({
          series: fields.map(([field, label]) => ({ label, values: attention[field]?.[reading] ?? [] })),
          title,
          isShare,
        });
      }
    },
  };
}
