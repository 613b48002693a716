/**
 * Outcomes: how often the model gives this answer again, and the step at which it was decided.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Token } from "heatmap/lib/types.js"
 * @import { Outcomes, Point, Search } from "heatmap/pages/trace/outcomes/search.js"
 * @import { View, ViewContext } from "heatmap/pages/trace/views.js"
 */
import { ruleInWords } from "heatmap/components/answer-rule.js";
import { createChart } from "heatmap/components/chart.js";
import { intervalPlot } from "heatmap/components/interval-plot.js";
import { createSlot } from "heatmap/components/slot.js";
import { titled } from "heatmap/components/table.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { Refusal } from "heatmap/lib/http.js";
import { counted, whole } from "heatmap/lib/numbers.js";
import { chartData, decidingStep, evidence, verdict } from "heatmap/pages/trace/outcomes/decision.js";
import {
  groupList,
  listed,
  named,
  shortName,
  spread,
  tally,
  wholePercent,
} from "heatmap/pages/trace/outcomes/groups.js";
import { MOST_ROUNDS, STEPS_PER_ROUND, search } from "heatmap/pages/trace/outcomes/search.js";
import { createSettings } from "heatmap/pages/trace/outcomes/settings.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";

const ROUTE = "outcomes";
const AXIS_NOTE = "The axis has the steps that were sampled, not to scale. Whiskers are intervals.";
const WORDING_COUNTED =
  "Whole replies are compared, so those that say the same in other words count apart. " +
  "To count what they say, choose a number, a JSON field or a pattern as the answer.";
const WORDING_DECIDED = "Whole replies are compared, so this may only be where the wording was settled. ";

/** @param {unknown} error */
const isNotSampled = (error) => error instanceof Refusal && error.code === "not_sampled";

/** @param {Element} picture */
function withoutCursor(picture) {
  const copy = /** @type {Element} */ (picture.cloneNode(true));
  copy.querySelector(".chart-cursor")?.remove();
  return copy;
}

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function mount(context) {
  const { trace, selection, source, closed, text, token } = context;
  const isPaid = Boolean(trace.info.server);
  const [stability, decision] = [createSlot(closed), createSlot(closed)];
  const settings = createSettings(context, () => update(null));
  const runner = createRunner(context);
  const second = titled("Where was it decided?", decision.element);
  const chart = createChart({ label: "The answers’ shares along the text", height: 210, onPick });
  const picked = html("div");
  /** @type {Outcomes | null} */
  let start = null;
  /** @type {Search | null} */
  let found = null;
  /** @type {Token[]} */
  let steps = [];
  let asked = "";

  /**
   * A server is sent calls only after a click, and they go on if the reader leaves.
   * @param {number[]} from
   * @param {Required<Waiting>} waiting
   * @param {boolean} mayPay
   * @returns {Promise<Outcomes>}
   */
  async function sample(from, waiting, mayPay) {
    waiting.signal.throwIfAborted();
    const [query, ended] = [{ ...settings.query(), steps: from.join() }, new AbortController()];
    if (isPaid && source.send) {
      const stop = () => void (closed.aborted || source.send?.("DELETE", ROUTE, query).catch(() => null));
      waiting.signal.addEventListener("abort", stop, { signal: ended.signal });
    }
    try {
      if (isPaid && mayPay) await source.send?.("POST", ROUTE, query);
      return await source.ask(ROUTE, query, waiting);
    } finally {
      ended.abort();
    }
  }

  /** @param {string} name @param {() => void} onclick @param {string} note */
  function offer(name, onclick, note) {
    if (isPaid && !source.send) return html("p", { class: "hint" }, "Nobody has drawn these samples yet.");
    const button = html("button", { type: "button", class: "button is-primary" }, name);
    // A second click would stop what the first has started.
    button.addEventListener("click", onclick, { once: true });
    return html(
      "div",
      { class: "stack is-tight" },
      html("div", {}, button),
      html("p", { class: "hint" }, note),
    );
  }

  /** @param {Point} point @param {Outcomes} outcomes */
  function listOf({ step, groups }, outcomes) {
    /** @param {{ seeds: number[] }} group */
    const open = ({ seeds: [seed] }) =>
      runner.run("rerun", { from_step: step, seed, temperature: outcomes.temperature }, ({ url }) => url);
    return groupList(groups, outcomes, source.derive && !trace.cannot_rerun ? open : null);
  }

  /** Whether replies that say the same may have been counted apart. @param {Outcomes} outcomes */
  function countsWording({ steps: [{ groups }] }) {
    const hasPhrases = groups.some(({ answer }) => answer?.includes(" "));
    return settings.query().answer === "text" && groups.length > 1 && hasPhrases;
  }

  /** @param {Search} result @param {Outcomes} outcomes */
  const grounds = (result, outcomes) =>
    (result.change && countsWording(outcomes) ? WORDING_DECIDED : "") + evidence(result, outcomes);

  /** @param {Outcomes} outcomes */
  function stabilityWords(outcomes) {
    const {
      answer,
      key,
      samples,
      temperature,
      steps: [{ groups }],
    } = outcomes;
    const rule = settings.query().answer;
    const notes = [
      groups.every((group) => group.key !== key) && [
        "This trace gave ",
        named(answer),
        ", which no sample did. ",
      ],
      `The answer is ${ruleInWords(rule)}. The samples are at temperature ${temperature}, and each range is a 95% interval.`,
      groups.some((group) => group.key === null) &&
        " A sample has no answer if its reply holds none, or if it was cut off inside its reasoning.",
    ];
    return {
      finding: html(
        "div",
        {},
        html("p", { class: "cause-finding" }, tally(groups, samples)),
        countsWording(outcomes) && html("p", { class: "hint" }, WORDING_COUNTED),
      ),
      note: html(
        "p",
        { class: "hint" },
        notes.flatMap((note) => note || []),
      ),
    };
  }

  function askStability(mayPay = false) {
    [start, second.hidden] = [null, true];
    askDecision();
    stability.load(async (waiting) => {
      try {
        start = await sample([0], waiting, mayPay);
      } catch (error) {
        if (!isNotSampled(error)) throw error;
        const { samples } = settings.query();
        const note = `This makes ${counted(samples, "call")} to the model’s server, which someone may pay for.`;
        return offer(`Draw ${counted(samples, "sample")}`, () => askStability(true), note);
      }
      second.hidden = false;
      askDecision();
      const { finding, note } = stabilityWords(start);
      return html("div", { class: "stack is-tight" }, finding, listOf(start.steps[0], start), note);
    });
  }

  /** @param {Outcomes} outcomes */
  function offerSearch({ samples, suggested_steps }) {
    function onclick() {
      selection.set({ decided: true });
      askDecision(true);
    }
    const most = samples * (suggested_steps.length + MOST_ROUNDS * STEPS_PER_ROUND);
    const cost = ` Each step is ${counted(samples, "call")} to the model’s server, and there are at most ${whole(most)} in all.`;
    const note = "This samples again from several places in the text, and narrows in on the largest change.";
    return offer("Find the deciding token", onclick, note + (isPaid ? cost : ""));
  }

  function askDecision(isClicked = false) {
    const outcomes = start;
    if (found) text.paint(null);
    found = null;
    if (!outcomes) return decision.show(null);
    if (trace.cannot_branch) return decision.show(html("p", { class: "hint" }, trace.cannot_branch));
    // A server's kept samples cost nothing to read, so they show at once.
    if (!selection.flag("decided") && !isPaid) return decision.show(offerSearch(outcomes));
    decision.load(async ({ signal, onWait }) => {
      const all = await source.allTokens();
      steps = (all.length ? all : trace.tokens).slice(trace.prompt_length);
      const { params, finish_reason } = trace.info;
      const hasEnded = Boolean(finish_reason) && !params?.continuation && !params?.continuation_token_ids;
      try {
        const result = await search(outcomes, steps, hasEnded, (from, narrowed) => {
          const doing = narrowed
            ? `Narrowing in on steps ${narrowed.from.step} to ${narrowed.to.step}…`
            : `Sampling from ${counted(from.length, "step")}…`;
          /** @type {typeof onWait} */
          const tell = (message, progress) => onWait(progress ? doing : message, progress);
          return sample(from, { signal, onWait: tell }, isClicked);
        });
        signal.throwIfAborted();
        return drawDecision(result, outcomes, isClicked);
      } catch (error) {
        if (isNotSampled(error)) return offerSearch(outcomes);
        throw error;
      }
    });
  }

  /** @param {Search} result @param {Outcomes} outcomes @param {boolean} selectsToken */
  function drawDecision(result, outcomes, selectsToken) {
    found = result;
    const [{ change }, step] = [result, decidingStep(result)];
    chart.draw(chartData(result, outcomes, steps));
    showPoint(change ? result.points.indexOf(change.from) : 0);
    if (change) {
      const [first, end] = [change.from, change.to].map((point) => trace.prompt_length + point.step);
      const words =
        step === null ? "The stretch in which the answer changed" : "The token that decided the answer";
      const span = {
        start: first,
        end,
        swatch: step === null ? "tone-2" : "tone-4",
        isMarked: step !== null,
      };
      text.paint({
        name: "Outcomes",
        legend: html("p", { class: "hint" }, `${words} is marked.`),
        spans: [span],
      });
    }
    const select = () => selection.set({ token: trace.prompt_length + (step ?? 0) });
    if (selectsToken && step !== null) select();
    return html(
      "div",
      { class: "stack is-tight" },
      html("p", { class: "cause-finding" }, verdict(result, outcomes, steps)),
      html(
        "p",
        { class: "hint" },
        `${grounds(result, outcomes)} `,
        step !== null &&
          html("button", { type: "button", class: "link", onclick: select }, "Select the token"),
      ),
      chart.element,
      html("p", { class: "hint" }, `${AXIS_NOTE} Pick a step to list its samples.`),
      picked,
    );
  }

  /** @param {number} index */
  function showPoint(index) {
    const point = found?.points[index];
    chart.select(index);
    setChildren(picked, point && start && !point.isEnd && listOf(point, start));
  }

  /** @param {number} index @param {{ isStep: boolean }} how */
  function onPick(index, how) {
    const point = found?.points[index];
    if (point && !point.isEnd) selection.set({ token: trace.prompt_length + point.step }, how);
    showPoint(index);
  }

  /** @param {Set<string> | null} changed Null asks again, as after Stop. */
  function update(changed) {
    const question = JSON.stringify(settings.query());
    if (question !== asked || (!changed && !start && stability.element.ariaBusy !== "true")) {
      asked = question;
      settings.show();
      askStability();
    } else if (changed?.has("decided")) askDecision();
    else if (changed?.has("token") && found) {
      const index = found.points.findIndex(({ step }) => trace.prompt_length + step === token());
      if (index >= 0) showPoint(index);
    }
  }

  /** @param {Outcomes} outcomes */
  function stabilityFigure(outcomes) {
    const { samples, key } = outcomes;
    const estimates = listed(outcomes.steps[0].groups, key).map((group) => ({
      name: shortName(group.answer, 120),
      text: `${group.count} of ${samples}`,
      note: `${group.key === key ? "this trace, " : ""}${spread(group.interval)}`,
      value: group.count / samples,
      interval: group.interval,
    }));
    const axis = { marks: [0, 0.25, 0.5, 0.75, 1], format: wholePercent };
    const { finding, note } = stabilityWords(outcomes);
    return {
      name: "How stable",
      title: `The answers of ${counted(samples, "sample")}`,
      pictures: [finding, intervalPlot(estimates, axis, stability.element.clientWidth), note],
    };
  }

  /** @param {Search} result @param {Outcomes} outcomes */
  const decisionFigure = (result, outcomes) => ({
    name: "Where decided",
    title: "The answers’ shares along the text",
    pictures: [
      html("p", { class: "cause-finding" }, verdict(result, outcomes, steps)),
      withoutCursor(chart.picture),
      html("p", { class: "hint" }, `${AXIS_NOTE} ${grounds(result, outcomes)}`),
      ...(result.change ? [text.snapshot()] : []),
    ],
  });

  const first = titled("How stable is this?", stability.element);
  return {
    element: html("div", { class: "stack outcomes" }, settings.element, first, second, runner.element),
    update,
    figures: () => [start && stabilityFigure(start), start && found && decisionFigure(found, start)],
  };
}
