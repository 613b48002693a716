/**
 * Choosing what a token is weighed against: the average token, a candidate, or any that is typed.
 *
 * @import { Choice, Piece } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 */
import { html, setChildren } from "heatmap/lib/dom.js";
import { messageOf, Refusal, send } from "heatmap/lib/http.js";
import { percent } from "heatmap/lib/numbers.js";
import { candidateAt, label } from "heatmap/lib/tokens.js";

/**
 * @param {ViewContext} context
 * @param {() => void} onNamed Called when the candidates, and so their names, have loaded.
 */
export function createAlternative({ trace, selection, token, source }, onNamed) {
  /** @type {Choice[]} */
  let candidates = [];
  /** @type {Map<number | null, Piece>} */
  const pieces = new Map(trace.tokens.map((piece) => [piece.token_id, piece]));
  const select = html("select", { onchange: () => selection.set({ versus: select.value || null }) });
  const input = html("input", {
    "aria-label": "Another token",
    placeholder: "or type a token",
    size: 14,
    required: true,
  });
  const problem = html("p", { class: "notice is-error", role: "alert" });
  const form = html(
    "form",
    { class: "control", onsubmit },
    input,
    html("button", { class: "button" }, "Use"),
  );
  const picker = html("label", { class: "control" }, html("span", {}, "Against"), select);

  /** The alternative's id; null for the average token. */
  function id() {
    const versus = selection.index("versus", trace.info.shape?.vocab_size ?? 0);
    return versus === trace.tokens[token()].token_id ? null : versus;
  }

  function piece() {
    const versus = id();
    return versus === null ? null : (pieces.get(versus) ?? { token: `<id:${versus}>` });
  }

  function update() {
    const list = candidates[token()]?.model;
    const names = new Map(
      list?.token_ids.map((other, place) => [
        other,
        `${label(candidateAt(list, place))} ${percent(list.probs[place])}`,
      ]),
    );
    const chosen = piece();
    if (chosen && !names.has(id())) names.set(id(), label(chosen));
    names.delete(trace.tokens[token()].token_id);
    const options = [...names].map(([value, name]) => html("option", { value }, name));
    setChildren(select, html("option", { value: "" }, "the average token"), options);
    select.value = String(id() ?? "");
    problem.textContent = "";
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    try {
      const typed = await tokenOf(input.value, trace.info.model.alias);
      if (typed.token_id === trace.tokens[token()].token_id)
        throw new Refusal("That is the selected token itself.");
      pieces.set(typed.token_id, typed);
      input.value = "";
      selection.set({ versus: typed.token_id });
    } catch (error) {
      problem.textContent = messageOf(error);
    }
  }

  async function loadCandidates() {
    try {
      candidates = await source.part("candidates");
    } catch (error) {
      problem.textContent = messageOf(error);
      return;
    }
    for (const { model } of candidates)
      model?.token_ids.forEach((other, place) => void pieces.set(other, candidateAt(model, place)));
    update();
    onNamed();
  }

  if (trace.parts.includes("candidates")) loadCandidates();
  const controls = html("div", { class: "row" }, picker, source.derive && form);
  return { element: html("div", { class: "stack is-tight" }, controls, problem), id, piece, update };
}

/**
 * @param {string} text
 * @param {string | null} model
 */
async function tokenOf(text, model) {
  // After any prompt, since some tokenizers add a space to the start of a text.
  const request = { prompt: "a", continuation: text.replaceAll("␣", " "), model, use_chat_template: false };
  const { continuation_tokens: tokens } = await send("POST", "/api/tokenize/", request);
  if (tokens.length === 1) return tokens[0];
  const split = tokens.slice(0, 8).map(label).join(" + ");
  throw new Refusal(
    `That is ${tokens.length} tokens (${split}). Type just one; most words begin with a space.`,
  );
}
