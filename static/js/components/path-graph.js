/**
 * The steps of path patching as a graph. Each tier of heads feeds the group above it.
 *
 * @import { PathStep, Patching } from "heatmap/lib/path-steps.js"
 */

import { sweepScale } from "heatmap/components/patching-map.js";
import { svg } from "heatmap/lib/dom.js";
import { shareOfGap } from "heatmap/lib/gap.js";
import { clamp } from "heatmap/lib/numbers.js";
import { canSend, INPUTS, layerOf, receiversName } from "heatmap/lib/path-steps.js";

const NODE = { width: 52, height: 36, gap: 6 };
const [PADDING, TIER_HEIGHT, LEAST_WIDTH, ARROW] = [5, 92, 240, 7];

/**
 * @param {PathStep[]} steps
 * @param {Patching[]} sweeps One for each step.
 * @param {string[]} senders The lowest tier: heads that feed the last step.
 */
export function pathGraph(steps, sweeps, senders) {
  const tiers = [...steps.map(({ heads }) => (heads.length ? heads : ["Output"])), senders];
  /** @param {string[]} names */
  const widthOf = (names) => names.length * (NODE.width + NODE.gap) - NODE.gap + 2 * PADDING;
  const width = Math.max(LEAST_WIDTH, ...tiers.map(widthOf)) + 2;
  /** @param {number} tier */
  const topOf = (tier) => 1 + PADDING + tier * TIER_HEIGHT;
  const middle = width / 2;
  /** @type {string[]} */
  const sentences = [];

  /** What a head sends to the tier above its own, if it sends anything. @param {number} tier @param {string} head */
  function sent(tier, head) {
    const [step, sweep] = [steps[tier - 1], sweeps[tier - 1]];
    const value = sweep?.values[layerOf(head)]?.[Number(head.split(".")[1])];
    if (value === undefined || !canSend(step, layerOf(head))) return null;
    // Every tier is on the last step's scale, which is the one that the legend shows.
    const { shown, spelled, scale } = sweepScale(sweep, steps.at(-1));
    sentences.push(`Head ${head} feeds ${receiversName(step)}: ${spelled(value)}.`);
    const strength = clamp(Math.sqrt(Math.abs(shareOfGap(sweep, value))) || 0, 0, 1);
    return { text: spelled(value).replace(" nats", ""), swatch: scale.swatch(shown(value)), strength };
  }

  /** @param {number} tier @param {string} name @param {number} place */
  function node(tier, name, place) {
    const left = middle - widthOf(tiers[tier]) / 2 + PADDING + place * (NODE.width + NODE.gap);
    const [x, top, edge] = [left + NODE.width / 2, topOf(tier), sent(tier, name)];
    const swatch = edge?.swatch ?? "diff-4";
    /** @param {string} text @param {number} share */
    const line = (text, share) =>
      svg("text", { class: `grid-text ${swatch}`, x, y: top + NODE.height * share }, text);
    const tip = topOf(tier - 1) + NODE.height + PADDING + ARROW;
    const bend = (tip + top) / 2;
    return [
      edge &&
        svg("path", {
          class: "path-graph-edge",
          d: `M${x} ${top}C${x} ${bend} ${middle} ${bend} ${middle} ${tip}`,
          "stroke-width": 1 + 4 * edge.strength,
        }),
      svg("rect", {
        class: `fill ${swatch}`,
        x: left,
        y: top,
        width: NODE.width,
        height: NODE.height,
        rx: 4,
      }),
      ...(edge ? [line(name, 0.3), line(edge.text, 0.72)] : [line(name, 0.5)]),
    ];
  }

  /** The frame around a step's receivers, and the arrow into it. @param {PathStep} step @param {number} tier */
  function group({ input }, tier) {
    const [across, top] = [widthOf(tiers[tier]), topOf(tier) - PADDING];
    const box = { x: middle - across / 2, y: top, width: across, height: NODE.height + 2 * PADDING, rx: 7 };
    const bottom = top + box.height;
    return [
      svg("rect", { class: "path-graph-group", ...box }),
      svg("path", { class: "path-graph-tip", d: `M${middle} ${bottom}l6 ${ARROW + 1}h-12z` }),
      input && svg("text", { class: "path-graph-input", x: middle + 14, y: bottom + 9 }, INPUTS[input]),
    ];
  }

  const shapes = [
    ...steps.flatMap(group),
    ...tiers.flatMap((names, tier) => names.flatMap((name, place) => node(tier, name, place))),
  ];
  const height = topOf(steps.length) + NODE.height + 1;
  return svg(
    "svg",
    {
      class: "path-graph",
      role: "img",
      "aria-label": `The paths so far. ${sentences.join(" ")}`,
      width,
      height,
    },
    shapes,
  );
}
