/**
 * Switching heads and MLPs off: one at a click, or several that are picked first.
 *
 * @import { Ablation } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ layer: number, head: number | "mlp" }} Part
 */
import { checkbox } from "heatmap/components/controls.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";
import { range } from "heatmap/lib/numbers.js";

/** @param {Part} part */
export function partName({ layer, head }) {
  return head === "mlp" ? `MLP ${layer}` : `Head ${layer}.${head}`;
}

/** @param {Part} part How the URL spells it: "9.9" or "3.mlp". */
const keyOf = ({ layer, head }) => `${layer}.${head}`;
/** @type {(ablation: Ablation) => Part} */
const partOf = ({ layer, head }) => ({ layer, head: head ?? "mlp" });

/** @param {ViewContext} context */
export function createAblator({ trace, selection, token, source, closed }) {
  const { shape, params, ablate, unavailable } = trace.info;
  const heads = [...range(0, shape?.num_heads ?? 0), /** @type {const} */ ("mlp")];
  const everyPart = range(0, shape?.num_layers ?? 0).flatMap((layer) =>
    heads.map((head) => ({ layer, head })),
  );
  const isScored = params?.continuation != null || params?.continuation_token_ids != null;
  const derive = unavailable.ablation ? null : source.derive;
  const several = checkbox("Pick several", (isOn) => selection.set({ off: isOn ? "" : null }));
  const everywhere = checkbox("Off from the first token", (isOn) => selection.set({ everywhere: isOn }));
  const sameText = checkbox("Keep the same text", (isOn) => selection.set({ same_text: isOn }));
  const status = html("p", { class: "hint", role: "status" });
  const start = html("button", { type: "button", class: "button is-primary", onclick: () => run(picked()) });
  const problem = html("p", { class: "notice is-error", role: "alert" });
  let isRunning = false;

  const isPicking = () => selection.text("off") !== null;
  const fromPosition = () => (selection.flag("everywhere") ? 0 : token() - 1);

  function picked() {
    const keys = new Set(selection.text("off")?.split(","));
    return everyPart.filter((part) => keys.has(keyOf(part)));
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
  function pick(part) {
    if (!derive) return;
    if (isOff(part)) problem.textContent = `${partName(part)} is already off in this trace.`;
    else if (!isPicking()) run([part]);
    else {
      const others = picked().filter((other) => keyOf(other) !== keyOf(part));
      selection.set(
        { off: (isPicked(part) ? others : [...others, part]).map(keyOf).join(",") },
        { isStep: true },
      );
    }
  }

  /** @param {Part[]} parts Switched off as well as those that already are. */
  async function run(parts) {
    if (!derive || isRunning) return;
    isRunning = true;
    status.textContent = `Switching off ${parts.map(partName).join(", ")}…`;
    const before = ablate.map((off) => request(partOf(off), off.from_position ?? 0));
    const body = { ablate: [...before, ...parts.map((part) => request(part, fromPosition()))] };
    try {
      const made = await derive(selection.flag("same_text") && !isScored ? "score" : "rerun", body);
      const versus = selection.index("versus", shape?.vocab_size ?? 0);
      const studied = `&studied=${token()}${versus === null ? "" : `&versus=${versus}`}`;
      location.assign(`${made.compare_url}${studied}&token=${token()}`);
    } catch (error) {
      reset();
      problem.textContent = messageOf(error);
    }
  }

  function reset() {
    isRunning = false;
    update();
  }

  function update() {
    const parts = picked();
    several.set(isPicking());
    everywhere.set(selection.flag("everywhere"));
    sameText.set(selection.flag("same_text"));
    const where = fromPosition() ? "from this prediction on" : "for the whole text";
    status.textContent = isPicking()
      ? `To be off ${where}: ${parts.map(partName).join(", ") || "none picked yet"}.`
      : `The part will be off ${where}.`;
    start.hidden = !isPicking();
    start.disabled = !parts.length;
    setChildren(start, `Switch off ${parts.length} ${parts.length === 1 ? "part" : "parts"} and compare`);
    problem.textContent = "";
  }

  // Back can bring the page out of the browser's cache, just as it was left.
  addEventListener("pageshow", reset, { signal: closed });

  const options = html(
    "div",
    { class: "row" },
    several.element,
    everywhere.element,
    !isScored && sameText.element,
    start,
  );
  const refusal = unavailable.ablation && html("p", { class: "hint" }, unavailable.ablation);
  const element = html("div", { class: "stack is-tight" }, derive ? [options, status, problem] : refusal);
  const guide =
    derive &&
    html(
      "p",
      { class: "hint" },
      "Click a part, or press Enter on it, to switch it off and see what changes.",
    );
  return { element, guide, isOff, isPicked, pick, update };
}

/**
 * @param {Part} part
 * @param {number} from_position
 * @returns {Ablation}
 */
function request({ layer, head }, from_position) {
  return head === "mlp" ? { layer, mlp: true, from_position } : { layer, head, from_position };
}
