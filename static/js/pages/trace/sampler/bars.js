/**
 * The sampler's bar chart: the leading tokens, all the others in one or two bars, and the cut.
 * It always has the same number of rows, so that nothing moves under a finger that drags a slider.
 *
 * @import { Child } from "heatmap/lib/dom.js"
 * @import { Sampled } from "heatmap/lib/sampling.js"
 * @import { LogitRow } from "heatmap/pages/trace/sampler.js"
 */

import { chip } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { percent, range, whole } from "heatmap/lib/numbers.js";
import { fit, label } from "heatmap/lib/tokens.js";
import { joinedWithAnd } from "heatmap/lib/wording.js";

const LABEL_COLUMNS = 13;

/**
 * @param {LogitRow} row
 * @param {Sampled} sampled
 * @param {number} count How many bars.
 */
export function samplerBars({ leaders, chosen, model, allowed }, sampled, count) {
  const { size, kept } = sampled;
  const isCutInRest = kept >= count && kept < size;
  const named = Math.min(size, count - (isCutInRest ? 2 : 1));
  const edges = [...new Set([...range(0, named + 1), ...(isCutInRest ? [kept] : []), size])];
  const namedShare = leaders.slice(0, named).reduce((sum, one) => sum + Math.exp(one.model_logprob), 0);

  /** The model's probability. A penalty reorders the tokens, and then only their sum is known of the rest.
   * @param {number} start @param {number} end */
  function modelShare(start, end) {
    if (start < named) return Math.exp(leaders[start].model_logprob);
    return model?.uncutShare(start, end) ?? (isCutInRest ? null : Math.max(0, allowed - namedShare));
  }

  const rows = edges.slice(1).flatMap((end, place) => {
    const start = edges[place];
    const isCut = start >= kept;
    const share = isCut ? sampled.uncutShare(start, end) : sampled.share(start, end);
    const before = modelShare(start, end);
    const name =
      start < named ? chip({ token: fit(label(leaders[start]), LABEL_COLUMNS) }) : restName(start, end, size);
    const line = html(
      "tr",
      {
        class: [isCut && "is-cut", start >= named && "is-rest"].filter(Boolean).join(" "),
        "aria-current": start < named && start === chosen.place && "true",
        "data-share": sampled.share(start, end),
      },
      html("th", { scope: "row", title: start < named && label(leaders[start]) }, name),
      html(
        "td",
        {},
        html(
          "div",
          { class: "track" },
          mark("track-bar", share),
          before !== null && mark("track-tick", before),
        ),
      ),
      html("td", {}, isCut ? "cut" : percent(share)),
      html("td", {}, before !== null && percent(before)),
    );
    return end === kept ? [line, cutLine(sampled)] : [line];
  });

  /** @param {...Child} content */
  const head = (...content) => html("th", { scope: "col" }, ...content);
  const axis = html(
    "div",
    { class: "track-axis" },
    ["0%", "50%", "100%"].map((text) => html("span", {}, text)),
  );
  const heads = [
    head("Token"),
    head(axis),
    head(html("span", { class: "track-key is-bar" }), "Sliders"),
    head(html("span", { class: "track-key" }), "Model"),
  ];
  return html(
    "table",
    { class: "sampler-bars" },
    html("thead", {}, html("tr", {}, heads)),
    html("tbody", {}, rows),
  );
}

/**
 * @param {number} start
 * @param {number} end
 * @param {number} size
 */
function restName(start, end, size) {
  return `${end < size ? "next" : "last"} ${whole(end - start)}`;
}

/** @param {Sampled} sampled */
function cutLine({ size, kept, cutBy, uncutShare }) {
  const cut = `${whole(size - kept)} ${size - kept === 1 ? "token" : "tokens"}`;
  const held = html(
    "span",
    { class: "cut-share" },
    `, ${percent(uncutShare(kept, size))} at this temperature`,
  );
  const filters = joinedWithAnd(cutBy);
  const text = cutBy.includes("greedy")
    ? "temperature 0 takes only the likeliest"
    : cutBy.length
      ? html("span", {}, `${filters} ${cutBy.length > 1 ? "cut" : "cuts"} ${cut}`, held)
      : "nothing is cut";
  const line = html("div", { class: "cut-line" }, html("span", { class: "cut-rule" }), text);
  return html("tr", { class: !cutBy.length && "is-off" }, html("td", { colspan: 4 }, line));
}

/**
 * @param {string} style
 * @param {number} share
 */
function mark(style, share) {
  const element = html("div", { class: style });
  element.style.setProperty("--share", share.toFixed(5));
  return element;
}
