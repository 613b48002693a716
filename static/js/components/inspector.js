/**
 * All that is known of the selected token. On a phone it is a sheet at the bottom of the screen.
 *
 * @import { Place } from "heatmap/lib/tokenizer.js"
 * @import { Choice, Trace } from "heatmap/lib/types.js"
 * @typedef {{ token_id: number } | { text: string }} Fork
 *
 * @typedef {object} Inspected
 * @property {Trace} trace
 * @property {number} index
 * @property {string} swatch
 * @property {Choice | string} choice The candidates, or why there are none.
 * @property {boolean} canBranch
 */
import { candidateTable } from "heatmap/components/candidate-table.js";
import { chip, figures } from "heatmap/components/controls.js";
import { createTokenBox } from "heatmap/components/token-box.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";
import { chance, decimal, percent, whole } from "heatmap/lib/numbers.js";
import { positionName, runsOf, spacedBytes } from "heatmap/lib/tokens.js";
import { amongAllowed, mainDistribution, nextSurprise, verdict } from "heatmap/lib/verdict.js";

const FIRST_FEW = 8;
const HEADINGS = { model: "Model", raw: "With temperature", reported: "Reported" };

/**
 * @param {object} handlers
 * @param {(index: number, how: { isStep: boolean }) => void} handlers.onPick
 * @param {(fork: Fork) => Promise<void>} handlers.onBranch A refusal that it throws is shown.
 * @param {Place} handlers.place Where a branch's text would go.
 * @param {HTMLElement} handlers.pins
 * @param {() => void} handlers.onResize The sheet was opened or closed.
 */
export function createInspector({ onPick, onBranch, onResize, place, pins }) {
  /** @type {Inspected | undefined} */
  let shown;
  let showsAll = false;

  /** @param {string} name @param {string} text @param {(now: Inspected) => number | null} target */
  const mover = (name, text, target) =>
    html(
      "button",
      {
        type: "button",
        class: "button is-small",
        "aria-label": name,
        onclick() {
          const index = shown ? target(shown) : null;
          if (index !== null) onPick(index, { isStep: name !== text });
          else sentence.textContent = "No surprises: no token of this answer is known to have had under 50%.";
        },
      },
      text,
    );
  const heading = html("h2", { class: "inspector-token" });
  const sentence = html("p", { class: "verdict" });
  const numbers = html("div", { class: "stack is-tight" });
  const table = html("div");
  const more = html("button", { type: "button", class: "link", onclick: toggleAll });
  const box = createTokenBox({
    name: "Text to branch with",
    placeholder: "Or type your own",
    action: "Branch",
    place,
    onUse: (text) => onBranch({ text }),
  });
  const error = html("p", { class: "notice is-error", role: "alert" });
  const body = html(
    "div",
    { class: "inspector-body stack", id: "inspector-body" },
    numbers,
    table,
    more,
    error,
    box.element,
    pins,
  );
  const opener = html(
    "button",
    {
      type: "button",
      class: "button is-small inspector-opener",
      "aria-controls": body.id,
      "aria-expanded": "false",
      onclick: toggleSheet,
    },
    "Details",
  );
  const movers = html(
    "div",
    { class: "inspector-moves" },
    mover("Previous token", "←", ({ index }) => Math.max(0, index - 1)),
    mover("Next token", "→", ({ trace, index }) => Math.min(trace.tokens.length - 1, index + 1)),
    mover("Next surprise", "Next surprise", ({ trace, index }) => nextSurprise(trace, index)),
    opener,
  );
  const summary = html("div", { class: "stack is-tight", "aria-live": "polite" }, heading, sentence);
  const element = html("div", { class: "inspector-content" }, movers, summary, body);

  function toggleSheet() {
    opener.ariaExpanded = String(element.classList.toggle("is-open"));
    onResize();
  }

  function toggleAll() {
    showsAll = !showsAll;
    if (shown) drawCandidates(shown);
  }

  /** @param {Fork} fork */
  async function branchWith(fork) {
    try {
      await onBranch(fork);
    } catch (refusal) {
      error.textContent = messageOf(refusal);
      error.scrollIntoView({ block: "nearest" });
    }
  }

  /** @param {Inspected} inspected */
  function drawCandidates({ trace, index, choice, canBranch }) {
    const distribution = typeof choice === "string" ? undefined : mainDistribution(trace, choice);
    const count = distribution?.probs.length ?? 0;
    more.hidden = count <= FIRST_FEW;
    more.textContent = showsAll ? `Show the first ${FIRST_FEW}` : `Show all ${count} candidates`;
    box.element.hidden = !canBranch;
    if (typeof choice === "string" || !distribution || !count) {
      const reason = typeof choice === "string" ? choice : "No candidates are known for this token.";
      setChildren(table, html("p", { class: "hint" }, reason));
      return;
    }
    /** @type {Record<string, unknown> | null | undefined} */
    const params = trace.info?.params;
    const isScored = params?.continuation || params?.continuation_token_ids;
    const wasSampled = choice.processed && (!isScored || params?.score_with_sampler);
    const options = {
      token: trace.tokens[index],
      choice,
      distribution,
      heading: HEADINGS[trace.info?.basis ?? "model"],
      limit: showsAll ? count : FIRST_FEW,
      onBranch: canBranch ? branchWith : null,
    };
    const sampler = params?.temperature === 0 ? "greedy" : "sampled";
    setChildren(table, candidateTable({ ...options, sampler: wasSampled ? sampler : null }));
  }

  return {
    element,
    /** @param {Inspected} inspected */
    show(inspected) {
      const { trace, index, swatch, choice } = inspected;
      const token = trace.tokens[index];
      const where = [
        positionName(trace, index),
        `id ${token.token_id ?? "unknown"}`,
        token.special && "special",
      ];
      shown = inspected;
      setChildren(
        heading,
        chip(token, swatch),
        html("span", { class: "hint" }, where.filter(Boolean).join(" · ")),
      );
      sentence.textContent = verdict(trace, index, typeof choice === "string" ? undefined : choice);
      setChildren(
        numbers,
        figures([
          ["Probability", chance(token.logprob)],
          ["Log-prob", decimal(token.logprob, 4)],
          ["Rank", whole(token.rank)],
          ["Entropy", decimal(token.entropy)],
        ]),
        token.allowed != null &&
          figures([
            ["All allowed tokens", percent(token.allowed)],
            ["This among them", percent(amongAllowed(token))],
          ]),
        bytesNote(trace, index),
      );
      error.textContent = "";
      box.update();
      drawCandidates(inspected);
    },
  };
}

/**
 * @param {Trace} trace
 * @param {number} index
 */
function bytesNote({ tokens }, index) {
  const { bytes, token } = tokens[index];
  if (!bytes && !token.includes("\uFFFD")) return null;
  const run = runsOf(tokens).find(({ last }) => last >= index);
  const spelled = bytes ? ["Bytes ", html("code", {}, spacedBytes(bytes))] : ["Its bytes are unknown"];
  const share =
    run && run.last > run.first
      ? [
          `: token ${index - run.first + 1} of the ${run.last - run.first + 1} that spell `,
          html("bdi", {}, run.text),
        ]
      : [": not a whole character by itself"];
  return html("p", { class: "hint" }, spelled, share);
}
