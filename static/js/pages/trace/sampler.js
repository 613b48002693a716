/**
 * The Sampler view: sliders reshape the selected token's distribution. The whole row of logits is
 * fetched once, and every setting is then worked out here.
 *
 * @import { Sampled, Settings } from "heatmap/lib/sampling.js"
 * @import { Info, Piece } from "heatmap/lib/types.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {Piece & { place: number, model_logprob: number }} Placed
 *
 * @typedef {object} LogitRow
 * @property {Placed[]} leaders
 * @property {Placed} chosen
 * @property {Float64Array} gaps
 * @property {Sampled | null} model The model's own distribution, unless the trace's settings changed the row.
 * @property {number} allowed The model's probability of the row's tokens, which under a schema are the legal ones.
 */

import { createAnswerSlot } from "heatmap/components/answer-slot.js";
import { chip, figures } from "heatmap/components/controls.js";
import { createSlot } from "heatmap/components/slot.js";
import { html, onWidthChange, setChildren } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";
import { decimal, percent, whole } from "heatmap/lib/numbers.js";
import { applySettings, unpackGaps } from "heatmap/lib/sampling.js";
import { joinedWithAnd } from "heatmap/lib/wording.js";
import { noReading, tokenName } from "heatmap/pages/trace/readings.js";
import { samplerBars } from "heatmap/pages/trace/sampler/bars.js";
import { DRAWS, drawMany } from "heatmap/pages/trace/sampler/draws.js";
import { createSliders, SLIDERS } from "heatmap/pages/trace/sampler/sliders.js";

/** @type {Settings} */
const NO_SAMPLER = { temperature: 1, sample_top_k: 0, top_p: 1, min_p: 0 };
// Where the sliders are under the chart, both must fit one screen.
const BARS = { wide: 11, narrow: 7 };
const NARROW_PX = 640;

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { trace, selection, token, source, closed } = context;
  const { temperature, sample_top_k, top_p, min_p } = { ...NO_SAMPLER, ...trace.info.params };
  const adjustments = adjustmentsOf(trace.info);
  const step = () => token() - trace.prompt_length;
  const sliders = createSliders(selection, { temperature, sample_top_k, top_p, min_p }, draw);
  const slot = createAnswerSlot(source.ask, closed);
  const draws = createSlot(closed);
  const chart = html("div", { class: "stack is-tight" });
  const note = html("p", { class: "hint" });
  const problem = html("p", { class: "notice is-error", role: "alert" });
  /** @param {string} text @param {string} style @param {() => void} onclick */
  const button = (text, style, onclick) => html("button", { type: "button", class: style, onclick }, text);
  const drawButton = button(`Draw ${DRAWS}`, "button", onDraw);
  const resetButton = button("Reset", "link", () => {
    sliders.reset();
    drawButton.focus();
  });
  const runButton = source.derive && button("Run with these", "button is-primary", onRun);
  const controls = html(
    "div",
    { class: "sampler-controls stack is-tight" },
    sliders.element,
    html("div", { class: "row" }, drawButton, runButton, resetButton),
    problem,
  );
  const element = html("div", { class: "sampler" }, slot.element, controls, draws.element, note);
  slot.element.classList.add("sampler-chart");
  draws.element.classList.add("sampler-draws");
  /** @type {LogitRow | null} Null while the selected token's is on its way. */
  let row = null;
  let asked = -1;
  let barCount = BARS.wide;

  /** @param {Settings} settings */
  function draw(settings) {
    draws.show(null);
    drawButton.disabled = !row;
    if (!row) return;
    const sampled = applySettings(row.gaps, settings);
    const { place } = row.chosen;
    const numbers = figures([
      [
        "Tokens kept",
        [whole(sampled.kept), aside(` of ${whole(sampled.size)}${row.allowed < 1 ? " allowed" : ""}`)],
      ],
      ["Entropy", [decimal(sampled.entropy), aside(` (model ${decimal(trace.tokens[token()].entropy, 2)})`)]],
      [chip(row.chosen), place < sampled.kept ? percent(sampled.share(place, place + 1)) : "cut"],
    ]);
    setChildren(chart, numbers, samplerBars(row, sampled, barCount));
  }

  function load() {
    [asked, row] = [token(), null];
    note.textContent = noteFor(adjustments, step(), Boolean(runButton));
    if (!asked) return slot.show(noReading(0));
    slot.ask("logits", { token: asked }, (answer) => {
      const gaps = unpackGaps(answer);
      const model = adjustments.length && step() >= 0 ? null : applySettings(gaps, NO_SAMPLER);
      row = { leaders: answer.leaders, chosen: answer.chosen, gaps, model, allowed: answer.allowed ?? 1 };
      draw(sliders.settings());
      return chart;
    });
  }

  async function onDraw() {
    if (!row) return;
    const [{ leaders }, sampled] = [row, applySettings(row.gaps, sliders.settings())];
    await draws.load((waiting) => drawMany(context, leaders, sampled, waiting));
    draws.element.firstElementChild?.nextElementSibling?.firstElementChild?.scrollIntoView({
      block: "nearest",
    });
  }

  async function onRun() {
    if (!source.derive) return;
    problem.textContent = "";
    try {
      const made = await source.derive("rerun", { ...sliders.settings(), from_step: Math.max(0, step()) });
      const query = new URLSearchParams(selection.search);
      for (const { key } of SLIDERS) query.delete(key);
      location.assign(`${made.url}?${query}`);
    } catch (error) {
      problem.textContent = messageOf(error);
    }
  }

  onWidthChange(element, () => {
    const count = element.clientWidth < NARROW_PX ? BARS.narrow : BARS.wide;
    if (count === barCount) return;
    barCount = count;
    draw(sliders.settings());
  });

  return {
    element,
    update(changed) {
      if (token() !== asked) load();
      else if (changed && !SLIDERS.some(({ key }) => changed.has(key))) return;
      sliders.update();
      resetButton.hidden = !sliders.isChanged();
      draw(sliders.settings());
    },
    figure() {
      if (!row) return null;
      const settings = sliders.settings();
      const used = SLIDERS.filter(({ field, off }) => settings[field] !== off).map(
        ({ field, name }) => `${name.toLowerCase()} ${settings[field]}`,
      );
      const all = [...(step() < 0 ? [] : adjustments), ...used].join(", ");
      return { title: `Sampler: the choice of ${tokenName(trace, token())}, with ${all}`, pictures: [chart] };
    },
  };
}

/** @param {string} text */
function aside(text) {
  return html("span", { class: "hint" }, text);
}

/**
 * The trace's settings that change logits before the temperature does, in the order in which they apply.
 * @param {Info} info
 */
function adjustmentsOf({ params }) {
  /** @type {Record<string, any>} */
  const { logit_bias, repetition_penalty = 1, presence_penalty, frequency_penalty } = params ?? {};
  return [
    params?.response_format && "schema",
    logit_bias && "logit bias",
    repetition_penalty !== 1 && `repetition penalty ${repetition_penalty}`,
    presence_penalty && `presence penalty ${presence_penalty}`,
    frequency_penalty && `frequency penalty ${frequency_penalty}`,
  ].filter(Boolean);
}

/**
 * @param {string[]} adjustments
 * @param {number} step Negative in the prompt.
 * @param {boolean} canRun
 */
function noteFor(adjustments, step, canRun) {
  const listed = joinedWithAnd(adjustments);
  const sentences =
    step < 0
      ? [
          "This token is in the prompt, so it was never sampled.",
          listed && `The trace’s ${listed} ${adjustments.length > 1 ? "are" : "is"} left out here.`,
          canRun && "“Run with these” samples again from the end of the prompt.",
        ]
      : [
          listed &&
            `The trace’s ${listed} ${adjustments.length > 1 ? "come" : "comes"} before the sliders, as in the run: ` +
              `the Sliders column includes ${adjustments.length > 1 ? "them" : "it"}, and the Model column does not.`,
          canRun && "“Run with these” keeps the text before this token, and samples again from here.",
        ];
  return [
    "“Sliders” is each token’s chance with these settings. A grey bar is the chance that a token had before it was cut.",
    ...sentences,
  ]
    .filter(Boolean)
    .join(" ");
}
