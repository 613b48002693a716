/**
 * Loads the open view of a trace, with its data, or says why it cannot be shown.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Source } from "heatmap/lib/sources.js"
 * @import { Trace } from "heatmap/lib/types.js"
 * @import { LentText, View, ViewEntry } from "heatmap/pages/trace/views.js"
 * @typedef {{ message: string, isBusy?: boolean }} Obstacle
 */
import { createSlot, placeholder } from "heatmap/components/slot.js";
import { startViewHost } from "heatmap/components/view-host.js";
import { html } from "heatmap/lib/dom.js";
import { isOffered } from "heatmap/pages/trace/offered.js";
import { canCompute, createPartLoader } from "heatmap/pages/trace/part-ranges.js";
import { LOOK_INSIDE, VIEWS } from "heatmap/pages/trace/views.js";

/** @type {Record<string, string>} */
const PROBES = { lens: "logit_lens", attention: "attention", activations: "activations" };

/**
 * @param {object} page
 * @param {Trace} page.trace
 * @param {Selection} page.selection
 * @param {Source} page.source
 * @param {() => number} page.token
 * @param {(until: AbortSignal) => LentText} page.lendText
 * @param {() => void} page.onOpen A view was asked for, by its tab or by the link, and is drawn.
 */
export function startViews({ trace, selection, source, token, lendText, onOpen }) {
  /** @type {View | null} Null until the open view is drawn. */
  let view = null;
  let isAwaited = selection.text("view") !== null;

  /** @param {string} id */
  function onPick(id) {
    isAwaited = true;
    selection.set({ view: id, keep_colour: null });
    if (view) announce();
  }

  function announce() {
    if (isAwaited) onOpen();
    isAwaited = false;
  }

  /** @param {ViewEntry} entry @param {AbortSignal} left */
  function mount(entry, left) {
    const slot = createSlot(left);
    const obstacle = entry === LOOK_INSIDE ? null : obstacleTo(entry, trace);
    view = null;
    if (obstacle) {
      slot.show(placeholder(obstacle.message, obstacle));
      requestAnimationFrame(announce);
      return { element: slot.element, update() {} };
    }
    const part = createPartLoader({ trace, selection, source, token }, entry.needs);
    let [opened, closing] = ["", new AbortController()];
    left.addEventListener("abort", () => closing.abort());

    /** Draw the view anew, with the part that has the selected token. */
    function open() {
      closing.abort();
      [opened, closing, view] = [part.key(), new AbortController(), null];
      const closed = closing.signal;
      slot.load(async (waiting) => {
        const [module, parts] = await Promise.all([entry.load(), part.load(waiting)]);
        if (closed.aborted || !trace.info) return null;
        const context = { parts, selection, token, source, closed, text: lendText(closed) };
        view = module.mount({ trace: { ...trace, info: trace.info }, ...context });
        const note = part.note();
        const content = note ? html("div", { class: "stack" }, note, view.element) : view.element;
        slot.show(content);
        view.update(null);
        announce();
        return content;
      });
    }

    return {
      element: slot.element,
      /** @param {Set<string> | null} changed */
      update: (changed) => (part.key() === opened ? view?.update(changed) : open()),
    };
  }

  /** @param {ViewEntry} entry */
  function isBarred(entry) {
    const obstacle = obstacleTo(entry, trace);
    return obstacle !== null && !obstacle.isBusy;
  }

  const { refresh } = startViewHost({
    entries: [...VIEWS, LOOK_INSIDE],
    selection,
    mount,
    onPick,
    isOffered: (entry) => isOffered(entry, { trace, selection, source }, isBarred),
    standIn: LOOK_INSIDE.id,
    versionOf: (entry) => JSON.stringify([obstacleTo(entry, trace), trace.window?.start]),
    noteOn: (entry) => hybridNote(entry, trace),
  });
  const figures = () => (view?.figures?.() ?? [view?.figure?.()]).filter((figure) => figure != null);
  return { refresh, figures };
}

/**
 * What a hybrid model's other layers are, for a view to which that matters.
 * @param {ViewEntry} entry
 * @param {Trace} trace
 */
function hybridNote({ withoutAttention }, { info }) {
  const kinds = Object.entries(info?.layers_without_attention ?? {});
  if (!withoutAttention || !kinds.length) return null;
  const lists = [...new Set(kinds.map(([, kind]) => kind))].map((kind) => {
    const layers = kinds.filter(([, other]) => other === kind).map(([layer]) => layer);
    return layers.length > 1
      ? `Layers ${layers.join(", ")} are ${kind} layers`
      : `Layer ${layers[0]} is a ${kind} layer`;
  });
  return html("p", { class: "hint" }, `${lists.join(". ")}, with no attention heads. ${withoutAttention}`);
}

/**
 * Why a view cannot be shown now, if it cannot.
 * @param {ViewEntry} entry
 * @param {Trace} trace
 * @returns {Obstacle | null}
 */
function obstacleTo({ needs, asks, readsSteps, keepsServed }, trace) {
  const { info, status, parts, cannot_rerun } = trace;
  const probe = PROBES[needs ?? ""];
  const reason = [probe ?? asks ?? []]
    .flat()
    .map((name) => info?.unavailable[name])
    .find(Boolean);
  if (reason) return { message: reason };
  if (needs && info && parts.includes(needs)) return null;
  const isComputed = Boolean(probe) && canCompute(trace);
  if (needs && info?.source && !isComputed) return { message: "The imported file does not hold this." };
  if (status === "queued" || status === "running") {
    const awaited = parts.includes("candidates")
      ? "the model’s layers have been read"
      : "the text is complete";
    return { message: `This will show once ${awaited}.`, isBusy: true };
  }
  if (info && (readsSteps || (keepsServed && info.server && info.params))) return null;
  if (needs && info?.server && status === "done") return { message: "The server did not give this." };
  if (!info || status !== "done" || (needs && !isComputed)) {
    return { message: "The run ended before it reached this." };
  }
  // A range that was read before outlives its model. For any other, the site gives the reason.
  return cannot_rerun && !isComputed ? { message: cannot_rerun } : null;
}
