/**
 * How far apart two variants' models are over a study's texts, and the tokens at which they differ most.
 *
 * @import { ComparedToken } from "heatmap/components/divergence.js"
 * @import { Piece } from "heatmap/lib/types.js"
 * @import { Averaged } from "heatmap/pages/study/means.js"
 * @import { Context, Interval, Panel } from "heatmap/pages/study/types.js"
 * @typedef {Piece & { case: number, step: number, before: string, kl: number, candidates: ComparedToken[] }} Worst
 *
 * @typedef {object} Measures `StudyDivergence` in `inference/studies/divergence.py`.
 * @property {number} tokens
 * @property {number} mean_kl
 * @property {Interval | null} kl_interval
 * @property {number} p99_kl
 * @property {number | null} same_top
 * @property {number | null} perplexity_a
 * @property {number | null} perplexity_b
 * @property {Worst[]} worst
 * @property {boolean} is_lower_bound
 */
import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, toolbar } from "heatmap/components/controls.js";
import { explained, nats } from "heatmap/components/divergence.js";
import { placeholder } from "heatmap/components/slot.js";
import { titled } from "heatmap/components/table.js";
import { html } from "heatmap/lib/dom.js";
import { counted, decimal, percent } from "heatmap/lib/numbers.js";
import { printable, quoted } from "heatmap/lib/tokens.js";
import { leftOut, variantChooser } from "heatmap/pages/study/means.js";
import { createOpener } from "heatmap/pages/study/opener.js";

/**
 * @param {Context} context
 * @returns {Panel}
 */
export function createDivergence(context) {
  const { study, source } = context;
  const [a, b] = [
    variantChooser(context, "Texts of", "a", 0),
    variantChooser(context, "Compared with", "b", 1),
  ];
  const slot = createAnswerSlot(async (...question) => source.mean?.(...question));

  /** @param {Measures & Averaged} found */
  function draw(found) {
    const { tokens, cases, same_top, kl_interval, is_lower_bound, left_out } = found;
    const places = study.labels.length
      ? counted(cases, "answer")
      : `${counted(tokens, "token")} in ${counted(cases, "text")}`;
    const agree = `“${a.name()}” and “${b.name()}” have the same likeliest token at ${percent(same_top ?? 0)} of ${places}.`;
    const least = is_lower_bound ? "at least " : "";
    const interval = kl_interval ? ` (95% interval ${kl_interval.map(nats).join(" to ")})` : "";
    const mean = `The mean divergence is ${least}${nats(found.mean_kl)} nats${interval}, and 1 token in 100 is above ${nats(found.p99_kl)}.`;
    const perplexities = `On these same tokens, perplexity is ${decimal(found.perplexity_a, 2)} under “${a.name()}” and ${decimal(found.perplexity_b, 2)} under “${b.name()}”.`;
    return html(
      "div",
      { class: "stack" },
      html(
        "div",
        { class: "stack is-tight" },
        same_top !== null && html("p", {}, html("strong", {}, agree)),
        explained(mean, is_lower_bound),
        found.perplexity_a !== null && html("p", { class: "hint" }, perplexities),
      ),
      left_out.length > 0 && html("div", { class: "notice is-warning" }, left_out.map(leftOut)),
      titled("Where they differ most", html("ol", { class: "worst-tokens" }, found.worst.map(worstToken))),
    );
  }

  /** @param {Worst} worst */
  function worstToken(worst) {
    const { open } = source;
    const opener =
      open &&
      createOpener("Compare", `Compare at ${quoted(worst)} in case ${worst.case + 1}`, async () => {
        const first = await open({ case: worst.case, variant: a.index() });
        const second = await open({ case: worst.case, variant: b.index() });
        return `/compare/?a=${first.id}&b=${second.id}&colour=kl&step=${worst.step}`;
      });
    const expectations = [expected(worst, "a", a.name()), expected(worst, "b", b.name())];
    return html(
      "li",
      {},
      html(
        "div",
        { class: "stack is-tight" },
        html("p", { dir: "auto" }, printable(worst.before.replaceAll("\n", " ↵ ")), chip(worst)),
        html(
          "p",
          { class: "hint" },
          `Case ${worst.case + 1}, ${nats(worst.kl)} nats. `,
          expectations.join(" "),
        ),
        opener?.failure,
      ),
      opener?.button,
    );
  }

  return {
    element: html("div", { class: "stack" }, toolbar([a.element, b.element]), slot.element),
    update() {
      a.update();
      b.update();
      if (study.is_running) slot.show(placeholder("The models are compared once the study has ended."));
      else if (a.index() === b.index()) slot.show(placeholder("Choose two different variants."));
      else slot.ask("divergence", { a: a.index(), b: b.index() }, draw);
    },
  };
}

/**
 * @param {Worst} worst
 * @param {"a" | "b"} side
 * @param {string} name
 */
function expected({ candidates }, side, name) {
  const top = candidates.reduce((best, one) => ((one[side] ?? 0) > (best[side] ?? 0) ? one : best));
  return top[side] === null ? "" : `“${name}” expected ${quoted(top)} (${percent(top[side])}).`;
}
