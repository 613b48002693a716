/**
 * Choosing what a token is weighed against: the average token, a candidate, or any that is typed.
 *
 * @import { Choice, Piece } from "heatmap/lib/types.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 */
import { createTokenBox, singleToken } from "heatmap/components/token-box.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { messageOf, Refusal } from "heatmap/lib/http.js";
import { percent } from "heatmap/lib/numbers.js";
import { placeIn, tokensById } from "heatmap/lib/tokenizer.js";
import { candidateAt, label } from "heatmap/lib/tokens.js";

/**
 * @param {ViewContext} context
 * @param {() => void} onNamed Called when the names of tokens have loaded.
 */
export function createAlternative({ trace, selection, token, source }, onNamed) {
  /** @type {Choice[]} */
  let candidates = [];
  /** @type {Map<number | null, Piece>} */
  const pieces = new Map(trace.tokens.map((piece) => [piece.token_id, piece]));
  const select = html("select", { onchange: () => selection.set({ versus: select.value || null }) });
  const problem = html("p", { class: "notice is-error", role: "alert" });
  const place = placeIn(trace, token);
  const box = createTokenBox({
    name: "Another token",
    placeholder: "or type a token",
    action: "Use",
    place,
    onUse,
  });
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

  /** The alternative's log-probability, if it is among the candidates. */
  function logprob() {
    const list = candidates[token()]?.model;
    const probability = list?.probs[list.token_ids.indexOf(id())];
    return probability ? Math.log(probability) : null;
  }

  function update() {
    const versus = id();
    if (versus !== null && !pieces.has(versus) && trace.id && trace.info.model.alias) loadLabel(versus);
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
    setChildren(select, html("option", { value: "" }, "no rival token"), options);
    select.value = String(id() ?? "");
    problem.textContent = "";
    box.update();
  }

  /** @param {string} text */
  async function onUse(text) {
    const typed = await singleToken(place, text);
    if (typed.token_id === trace.tokens[token()].token_id)
      throw new Refusal("That is the selected token itself.");
    pieces.set(typed.token_id, typed);
    selection.set({ versus: typed.token_id });
  }

  /** The URL has only the id of a token that was typed. Its label is asked for once. @param {number} versus */
  async function loadLabel(versus) {
    pieces.set(versus, { token: `<id:${versus}>` });
    try {
      pieces.set(versus, (await tokensById(trace, [versus]))[0]);
    } catch (error) {
      problem.textContent = messageOf(error);
      return;
    }
    update();
    onNamed();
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
  const controls = html("div", { class: "row against" }, picker, source.derive && box.element);
  return { element: html("div", { class: "stack is-tight" }, controls, problem), id, piece, logprob, update };
}
