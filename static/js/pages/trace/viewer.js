/**
 * The text, the step chart, the inspector and the views, all driven by one selected token. The trace
 * page, the embed and the offline file differ only in the source that they give it.
 *
 * @import { Fork } from "heatmap/components/inspector.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Source } from "heatmap/lib/sources.js"
 * @import { Choice, Trace } from "heatmap/lib/types.js"
 * @typedef {ReturnType<typeof startViewer>} Viewer
 */
import { startFigureMenu } from "heatmap/components/figure-menu.js";
import { createInspector } from "heatmap/components/inspector.js";
import { createStepChart } from "heatmap/components/step-chart.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";
import { clamp } from "heatmap/lib/numbers.js";
import { textLines } from "heatmap/lib/prompt-lines.js";
import { hottestSwatch } from "heatmap/lib/scales.js";
import { placeIn } from "heatmap/lib/tokenizer.js";
import { placeWindow, shownRange } from "heatmap/lib/window.js";
import { startDock } from "heatmap/pages/trace/dock.js";
import { createMainText } from "heatmap/pages/trace/main-text.js";
import { startPager } from "heatmap/pages/trace/pager.js";
import { createPins } from "heatmap/pages/trace/pins.js";
import { startViews } from "heatmap/pages/trace/view-loader.js";
import { updateOldLink } from "heatmap/pages/trace/views.js";

/**
 * @param {Trace} trace Changed in place while it runs; `refresh` then draws what is new.
 * @param {Source} source
 * @param {Selection} selection
 */
export function startViewer(trace, source, selection) {
  updateOldLink(selection);
  placeWindow(trace);
  const wanted = () =>
    selection.index("token", trace.tokens.length) ?? Math.min(text.answerStart(), trace.tokens.length - 1);
  /** Until another window has come, the nearest token of this one stands in. */
  const token = () => clamp(wanted(), shownRange(trace).start, shownRange(trace).end - 1);
  /** @param {number} index @param {{ isStep: boolean }} how */
  const onPick = (index, how) => selection.set({ token: index }, how);
  const isLive = () => trace.status === "queued" || trace.status === "running";

  const text = createMainText({ trace, selection, onPick });
  const { mode } = text;
  const dock = startDock(selection, () => text.select(token()));
  const chart = createStepChart(onPick);
  const pins = createPins({ trace, selection, source, token });
  const inspector = createInspector({
    onPick(index, how) {
      onPick(index, how);
      text.keepInSight();
    },
    onBranch,
    onResize: text.keepInSight,
    place: placeIn(trace, token),
    pins: pins.element,
  });
  const views = startViews({ trace, selection, source, token, lendText: text.lend, onOpen: dock.showView });
  /** @type {Choice[] | string | undefined} The candidates, or where they are, once asked for. */
  let candidates;
  let inspected = "";
  let isBranching = false;
  let hasScrolled = false;
  // An embed must not scroll the page that holds it.
  const isWhole = window.self === window.top;
  for (const type of ["wheel", "touchmove", "keydown"])
    addEventListener(
      type,
      () => {
        hasScrolled = true;
      },
      { once: true, passive: true },
    );

  function inspect() {
    const index = token();
    const absence = isLive() ? "Candidates come when the text is complete." : "No candidates are known.";
    const choice = Array.isArray(candidates) ? (candidates[index] ?? absence) : (candidates ?? absence);
    const swatch = hottestSwatch(mode(), [trace.tokens[index]]);
    const canBranch =
      !!source.derive &&
      !isLive() &&
      !trace.cannot_rerun &&
      !trace.cannot_branch &&
      index >= trace.prompt_length;
    const state = [index, swatch, canBranch, typeof choice === "string" && choice].join();
    if (state !== inspected) inspector.show({ trace, index, swatch, choice, canBranch });
    inspected = state;
  }

  async function loadCandidates() {
    const { start } = shownRange(trace);
    candidates = "Loading the candidates…";
    const loaded = await source.part("candidates").catch(messageOf);
    if (start !== shownRange(trace).start) return;
    candidates = loaded;
    inspect();
    // The failure stays in sight until the next selection, which tries again.
    if (!Array.isArray(candidates)) candidates = undefined;
  }

  /** @param {Fork} fork */
  async function onBranch(fork) {
    if (isBranching || !source.derive) return;
    isBranching = true;
    try {
      const branch = await source.derive("branch", { step: token() - trace.prompt_length, ...fork });
      const query = new URLSearchParams(selection.search);
      query.set("token", String(token()));
      location.assign(`${branch.url}?${query}`);
    } finally {
      isBranching = false;
    }
  }

  function follow() {
    if (candidates === undefined && trace.parts.includes("candidates")) loadCandidates();
    text.select(token());
    chart.select(token());
    pins.update();
    inspect();
  }

  /** On a phone, a conversation's earlier messages and the notices above them can fill the screen. */
  function showReply() {
    const isChosen = selection.text("token") !== null || selection.text("view") !== null;
    if (isChosen || hasScrolled || trace.tokens.length <= trace.prompt_length || !isWhole) return;
    if (isLive()) text.element.scrollIntoView({ block: "nearest" });
    else text.showFrom(token());
  }

  function refresh() {
    placeWindow(trace);
    if (trace.tokens.length) text.refresh();
    views.refresh();
    if (!trace.tokens.length) {
      setChildren(find("#inspector"), html("p", { class: "hint" }, "Each token’s numbers will show here."));
      find(".viewer").classList.toggle("is-empty", !isLive());
      return;
    }
    if (!text.element.isConnected) {
      setChildren(find("#text"), text.element);
      setChildren(find("#inspector"), inspector.element);
      setChildren(find("#step-chart"), chart.element);
    }
    chart.draw(trace);
    follow();
    // Until a token is chosen, the newest is the one to keep in sight.
    if (isLive() && selection.text("token") === null) text.element.scrollTop = text.element.scrollHeight;
    showReply();
  }

  selection.subscribe((changed) => {
    if (trace.tokens.length && ["colour", "token", "pin"].some((name) => changed.has(name))) follow();
  });
  refresh();
  startPager({
    trace,
    selection,
    wanted,
    onMove() {
      candidates = undefined;
      refresh();
    },
  });
  return { trace, refresh, figures: views.figures, textPictures: text.pictures };
}

/**
 * The figures of a trace: its coloured text, and the panels of its open view.
 * @param {Viewer} viewer
 */
export function startExportMenu({ trace, figures, textPictures }) {
  function text() {
    const { title, tokens, window } = trace;
    const part = window ? `, tokens ${window.start} to ${window.end - 1} of ${window.count}` : "";
    return tokens.length ? [{ title: title + part, pictures: textPictures() }] : [];
  }

  startFigureMenu({
    figures: { text, view: figures },
    sheet: (kind) => ({
      name: `${[...trace.title].slice(0, 40).join("")} ${kind}`,
      prompts: textLines(trace),
      captions: [trace.caption],
    }),
  });
}
