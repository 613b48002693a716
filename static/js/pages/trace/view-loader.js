/**
 * Loads the open view of a trace, with its data, or says why it cannot be shown.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Source } from "heatmap/lib/sources.js"
 * @import { Parts, Trace } from "heatmap/lib/types.js"
 * @import { LentText, View, ViewEntry } from "heatmap/pages/trace/views.js"
 * @typedef {{ message: string, isBusy?: boolean, needsLocalModel?: boolean }} Obstacle
 */
import { createSlot, placeholder } from "heatmap/components/slot.js";
import { startViewHost } from "heatmap/components/view-host.js";
import { html } from "heatmap/lib/dom.js";
import { canRunModel } from "heatmap/lib/pins.js";
import { VIEWS } from "heatmap/pages/trace/views.js";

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

  /** @param {ViewEntry} entry @param {AbortSignal} closed */
  function mount(entry, closed) {
    const slot = createSlot(closed);
    const obstacle = obstacleTo(entry, trace);
    view = null;
    if (obstacle) {
      const notice = placeholder(obstacle.message, obstacle);
      if (obstacle.needsLocalModel && source.derive) notice.append(lookInsideButton());
      slot.show(notice);
      requestAnimationFrame(announce);
    } else {
      slot.load(async () => {
        const { load, needs } = entry;
        const [module, part] = await Promise.all([load(), needs && source.part(needs)]);
        if (closed.aborted || !trace.info) return null;
        const parts = /** @type {Parts} */ (/** @type {unknown} */ (needs ? { [needs]: part } : {}));
        const context = { parts, selection, token, source, closed, text: lendText(closed) };
        view = module.mount({ trace: { ...trace, info: trace.info }, ...context });
        slot.show(view.element);
        view.update(null);
        announce();
        return view.element;
      });
    }
    return {
      element: slot.element,
      update: (/** @type {Set<string> | null} */ changed) => view?.update(changed),
    };
  }

  const { refresh } = startViewHost({
    entries: VIEWS,
    selection,
    mount,
    onPick,
    isOffered: ({ needsModel }) => !needsModel || canRunModel(trace),
    versionOf: (entry) => JSON.stringify([obstacleTo(entry, trace), trace.window?.start]),
    noteOn: (entry) => hybridNote(entry, trace),
  });
  const figures = () => (view?.figures?.() ?? [view?.figure?.()]).filter((figure) => figure != null);
  return { refresh, figures };
}

/** It sends the form above the text, which a phone has scrolled away. */
function lookInsideButton() {
  const form = "look-inside-form";
  const onclick = () => document.getElementById(form)?.scrollIntoView({ block: "nearest" });
  return html("button", { class: "button", form, onclick }, "Look inside");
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
function obstacleTo({ needs, asks }, { info, status, parts, cannot_rerun }) {
  const probe = PROBES[needs ?? ""];
  const reason = info?.unavailable[probe ?? asks ?? ""];
  if (reason) return { message: reason, needsLocalModel: !!info?.server && status === "done" };
  if (needs && info && parts.includes(needs)) return null;
  if (needs && info?.source) return { message: "The imported file does not hold this." };
  if (probe && info?.params && !info.params.probes.includes(probe)) {
    return { message: "This probe was off. To see it, choose Run again and switch it on." };
  }
  if (status === "queued" || status === "running") {
    const awaited = parts.includes("candidates") ? "the probes, which are being read" : "the text";
    return { message: `Waiting for ${awaited}.`, isBusy: true };
  }
  if (needs === "attention" && status === "done") {
    return { message: "None of the layers that this trace probed has attention." };
  }
  if (needs || !info || status !== "done") return { message: "The run ended before it reached this." };
  return cannot_rerun ? { message: cannot_rerun } : null;
}
