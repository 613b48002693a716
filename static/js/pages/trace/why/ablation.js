/**
 * Switching heads and MLPs off: the selected one, or several that are picked first.
 *
 * @import { Ablation } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ layer: number, head: number | "mlp" }} Part
 */
import { checkbox } from "heatmap/components/controls.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { range } from "heatmap/lib/numbers.js";
import { createRunner } from "heatmap/pages/trace/why/runner.js";

/** @param {Part} part */
function partName({ layer, head }) {
  return head === "mlp" ? `MLP ${layer}` : `Head ${layer}.${head}`;
}

/** @param {Part} part How the URL spells it: "9.9" or "3.mlp". */
const keyOf = ({ layer, head }) => `${layer}.${head}`;
/** @type {(ablation: Ablation) => Part} */
const partOf = ({ layer, head }) => ({ layer, head: head ?? "mlp" });

/** @param {ViewContext} context */
export function createAblator(context) {
  const { trace, selection, token, source } = context;
  const { shape, params, ablate, unavailable } = trace.info;
  const heads = [...range(0, shape?.num_heads ?? 0), /** @type {const} */ ("mlp")];
  const everyPart = range(0, shape?.num_layers ?? 0).flatMap((layer) =>
    heads
      .filter((head) => head === "mlp" || !trace.info.layers_without_attention[layer])
      .map((head) => ({ layer, head })),
  );
  const isScored = params?.continuation != null || params?.continuation_token_ids != null;
  const derive = unavailable.ablation ? null : source.derive;
  const several = checkbox("Pick several", (isOn) => selection.set({ off: isOn ? "" : null }));
  const everywhere = checkbox("Off from the first token", (isOn) => selection.set({ everywhere: isOn }));
  const sameText = checkbox("Keep the same text", (isOn) => selection.set({ same_text: isOn }));
  const status = html("p", { class: "hint", role: "status" });
  const start = html("button", { type: "button", class: "button is-primary", onclick: () => run(picked()) });
  const runner = createRunner(context);

  const isPicking = () => selection.text("off") !== null;
  const fromPosition = () => (selection.flag("everywhere") ? 0 : token() - 1);

  /** The parts that the button switches off. */
  function picked() {
    const selected = `${selection.text("layer")}.${selection.text("head")}`;
    const keys = new Set(selection.text("off")?.split(",") ?? [selected]);
    return everyPart.filter((part) => keys.has(keyOf(part)) && !isOff(part));
  }

  /** @param {Part} part */
  function isOff(part) {
    return ablate.some((off) => keyOf(partOf(off)) === keyOf(part) && (off.from_position ?? 0) < token());
  }

  /** @param {Part} part */
  function isPicked(part) {
    return Boolean(selection.text("off")?.split(",").includes(keyOf(part)));
  }

  /** @param {Part} part */
  function toggle(part) {
    if (!derive || !isPicking() || isOff(part)) return;
    const others = picked().filter((other) => keyOf(other) !== keyOf(part));
    selection.set(
      { off: (isPicked(part) ? others : [...others, part]).map(keyOf).join(",") },
      { isStep: true },
    );
  }

  /** @param {Part[]} parts Switched off as well as those that already are. */
  function run(parts) {
    const before = ablate.map((off) => request(partOf(off), off.from_position ?? 0));
    const body = { ablate: [...before, ...parts.map((part) => request(part, fromPosition()))] };
    runner.compare(selection.flag("same_text") && !isScored ? "score" : "rerun", body);
  }

  function update() {
    const parts = picked();
    several.set(isPicking());
    everywhere.set(selection.flag("everywhere"));
    sameText.set(selection.flag("same_text"));
    const where = fromPosition() ? "from this prediction on" : "for the whole text";
    status.textContent = parts.length
      ? `${parts.map(partName).join(", ")} will be switched off ${where}.`
      : "Pick a part in the grid, to switch it off and see what changes.";
    start.disabled = !parts.length;
    const what =
      parts.length > 1 ? ` ${parts.length} parts` : parts.map((part) => ` ${partName(part)}`).join();
    setChildren(start, `Switch off${what} and compare`);
  }

  const options = html(
    "div",
    { class: "row" },
    start,
    several.element,
    everywhere.element,
    !isScored && sameText.element,
  );
  const refusal = unavailable.ablation && html("p", { class: "hint" }, unavailable.ablation);
  const element = html(
    "div",
    { class: "stack is-tight" },
    derive ? [status, options, runner.element] : refusal,
  );
  return { element, isOff, isPicked, toggle, update };
}

/**
 * @param {Part} part
 * @param {number} from_position
 * @returns {Ablation}
 */
function request({ layer, head }, from_position) {
  return head === "mlp" ? { layer, mlp: true, from_position } : { layer, head, from_position };
}
