/**
 * How far B's whole distribution is from A's along A's text. The worker measures it when it is asked for.
 *
 * @import { ComparedToken } from "heatmap/components/divergence.js"
 * @import { Compared, Letter, Pair } from "heatmap/pages/compare/pairs.js"
 *
 * @typedef {object} Prompts
 * @property {{ text: string, only_in: "a" | "b" | null }[]} diff
 * @property {number} mean_kl_under_a
 * @property {number} mean_kl_under_b
 * @property {{ message: string, is_notable: boolean }[]} causes
 *
 * @typedef {object} Divergence `Divergence` in `inference/questions/divergence.py`.
 * @property {{ step: number, kl: number | null }[]} steps
 * @property {number} mean_kl
 * @property {number | null} same_top
 * @property {boolean} is_lower_bound
 * @property {ComparedToken[][]} candidates
 * @property {Prompts | null} prompts
 */
import { distributions, explained, KL_SCALE, nats } from "heatmap/components/divergence.js";
import { createSlot } from "heatmap/components/slot.js";
import { titled } from "heatmap/components/table.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { get } from "heatmap/lib/http.js";
import { counted, percent } from "heatmap/lib/numbers.js";
import { printable, quoted } from "heatmap/lib/tokens.js";
import { hasParted } from "heatmap/pages/compare/under-b.js";

/** Its value of `colour` in the URL. */
export const BY_DIVERGENCE = "kl";
// Of a long stretch that both prompts have, this many characters are shown at each end.
const SHARED_CHARACTERS = 120;

/**
 * Puts the finding above the texts, and the selected token's two distributions under them.
 * @param {Compared} compared
 * @param {(letter: Letter, index: number) => Pair} pairWith
 * @param {() => void} onMeasured
 */
export function startDivergence(compared, pairWith, onMeasured) {
  const {
    traces: { a, b },
    selection,
    selected,
  } = compared;
  const [slot, detail] = [createSlot(), html("div", { id: "distributions" })];
  const offer = button("How far apart are the two models?", () => selection.set({ colour: BY_DIVERGENCE }));
  const isServed = Boolean(a.info?.server);
  const isPossible =
    Boolean(b.info?.shape) &&
    (!a.info?.shape || a.info.tokenizer_fingerprint === b.info?.tokenizer_fingerprint);
  // A server's other template is a fault that nobody would think to ask about.
  const checksPrompt = isPossible && isServed && Boolean(a.prompt_length || a.info?.server === "Ollama");
  const isColoured = () => selection.text("colour") === BY_DIVERGENCE;
  /** @type {Divergence | null} */
  let found = null;
  let isAsked = false;

  /** The place in the answer's lists of a token of A, or -1. @param {number | null} index */
  function placeOf(index) {
    const place = found && index !== null ? index - a.prompt_length - found.steps[0].step : -1;
    return found?.steps[place] ? place : -1;
  }

  /** @param {Divergence} divergence */
  function finding({ steps, mean_kl, same_top, is_lower_bound, prompts }) {
    const measured = steps.filter(({ kl }) => kl !== null);
    const worst = measured.reduce((most, step) => (Number(step.kl) > Number(most.kl) ? step : most));
    const agree = `A and B have the same likeliest token at ${percent(same_top ?? 0)} of A’s ${counted(measured.length, "step")}.`;
    const mean = `The mean divergence is ${is_lower_bound ? "at least " : ""}${nats(mean_kl)} nats.`;
    const show = () =>
      selection.set({ token: a.prompt_length + worst.step, token_b: null, colour: BY_DIVERGENCE });
    return html(
      "div",
      { class: "stack is-tight" },
      html(
        "p",
        { class: "row" },
        same_top !== null && html("strong", {}, agree),
        button("Show where they differ most", show),
      ),
      explained(mean, is_lower_bound),
      prompts && promptDifference(prompts, isServed ? "the server’s prompt" : "A’s prompt"),
    );
  }

  function update() {
    if (!isAsked && (isColoured() || checksPrompt)) {
      isAsked = true;
      slot.load(async (waiting) => {
        /** @type {Divergence} */
        const answer = await get(`/api/compare/divergence/?a=${a.id}&b=${b.id}`, waiting);
        found = answer;
        onMeasured();
        update();
        return finding(answer);
      });
    }
    const isOffered = isPossible && a.info?.model.alias !== b.info?.model.alias;
    offer.hidden = isColoured() || checksPrompt;
    slot.element.hidden = !offer.hidden;
    section.hidden = !(offer.hidden || isOffered);
    detail.hidden = !(found && isColoured());
    if (found && isColoured()) setChildren(detail, atSelected(found));
  }

  /** @param {Divergence} divergence */
  function atSelected({ steps, candidates, is_lower_bound }) {
    const index = selected().a;
    const kl = steps[placeOf(index)]?.kl ?? null;
    if (index === null || kl === null)
      return html(
        "p",
        { class: "hint" },
        "Select a coloured token of A to see what each model expected there.",
      );
    const value = `The divergence here is ${is_lower_bound ? "at least " : ""}${nats(kl)} nats.`;
    return titled(
      `What each model expected in place of ${quoted(a.tokens[index])}`,
      distributions(candidates[placeOf(index)], a.tokens[index]),
      html("p", { class: "hint" }, `Both have read A’s text up to this token. ${value}`),
    );
  }

  const section = html("div", { id: "divergence" }, offer, slot.element);
  find("#colours").before(section);
  find("#sides").after(detail);
  // A study's link names a step, since it is made before the trace's prompt has been counted.
  const step = selection.index("step", a.tokens.length - a.prompt_length);
  if (step !== null && selection.text("token") === null)
    selection.set({ step: null, token: a.prompt_length + step }, { isStep: true });
  selection.subscribe(update);
  update();

  /** A token of B has the colour of A's, for as long as the two texts are the same. @param {number} index */
  function inA(index) {
    const pair = pairWith("b", index);
    return pair.isSame && !hasParted(compared, pair.a) ? pair.a : null;
  }

  return {
    isChosen: isColoured,
    /** The colour of tokens that are drawn as one. @param {Letter} letter @param {number[]} indices */
    swatch(letter, indices) {
      const places = (letter === "a" ? indices : indices.map(inA)).map(placeOf);
      const known = places.flatMap((place) => found?.steps[place]?.kl ?? []);
      return KL_SCALE.swatch(known.length ? Math.max(...known) : null);
    },
  };
}

/**
 * @param {Prompts} prompts
 * @param {string} theirs What to call A's prompt.
 */
function promptDifference({ diff, causes, mean_kl_under_a, mean_kl_under_b }, theirs) {
  const isNotable = causes.some(({ is_notable }) => is_notable);
  const parts = diff.map(({ text, only_in }) =>
    only_in
      ? html(only_in === "a" ? "ins" : "del", {}, lines(text).replaceAll("\n", "↵\n"))
      : lines(shortened(text)),
  );
  const means = `The mean divergence is ${nats(mean_kl_under_b)} nats with B’s own prompt, and ${nats(mean_kl_under_a)} when B is given ${theirs}.`;
  return html(
    "div",
    { class: `notice stack is-tight${isNotable ? " is-warning" : ""}`, id: "causes" },
    html("p", {}, means),
    causes.map(({ message, is_notable }) =>
      html("p", {}, is_notable ? html("strong", {}, message) : message),
    ),
    html("p", { class: "prompt-diff" }, parts),
    html("p", {}, `Text that is struck out is missing from ${theirs}, and underlined text is only there.`),
  );
}

/** @param {string} text */
function lines(text) {
  return text.split("\n").map(printable).join("\n");
}

/** @param {string} text */
function shortened(text) {
  const characters = [...text];
  if (characters.length < 3 * SHARED_CHARACTERS) return text;
  return `${characters.slice(0, SHARED_CHARACTERS).join("")} […] ${characters.slice(-SHARED_CHARACTERS).join("")}`;
}

/** @param {string} label @param {() => void} onclick */
function button(label, onclick) {
  return html("button", { type: "button", class: "button is-small", onclick }, label);
}
