/**
 * One token's candidates: the model's probability beside the sampler's, and the mass left over.
 *
 * @import { Choice, Distribution, Filter, Piece, Token } from "heatmap/lib/types.js"
 *
 * @typedef {object} Row
 * @property {Piece} piece
 * @property {number | null} id
 * @property {number} probability
 * @property {number | null} sampler
 * @property {Filter | null} cutBy
 * @property {boolean} isChosen
 */
import { chip } from "heatmap/components/controls.js";
import { html } from "heatmap/lib/dom.js";
import { percent, range } from "heatmap/lib/numbers.js";
import { candidateAt, label, placeOf } from "heatmap/lib/tokens.js";

const FILTER_NAMES = { schema: "schema", top_k: "top-k", top_p: "top-p", min_p: "min-p" };
const LEGAL_SHOWN = 4;
// Stored probabilities are rounded, so a whole can fall short of 1 by this much.
const ROUNDING = 1e-5;

/**
 * @param {object} options
 * @param {Token} options.token
 * @param {Choice} options.choice
 * @param {Distribution} options.distribution
 * @param {string} options.heading What `distribution` is.
 * @param {"greedy" | "sampled" | null} options.sampler
 * @param {number} options.limit
 * @param {((fork: { token_id: number } | { text: string }) => void) | null} options.onBranch
 */
export function candidateTable({ token, choice, distribution, heading, sampler, limit, onBranch }) {
  const rows = rowsOf(token, choice, distribution, limit);
  /** @param {(number | null)[]} shares */
  const leftOver = (shares) => {
    if (shares.includes(null)) return null;
    const rest = shares.map(Number).reduce((left, share) => left - share, 1);
    return rest < ROUNDING ? 0 : rest;
  };
  /** @param {Row} row */
  const samplerCell = ({ sampler: share, cutBy }) => {
    if (share !== 0) return bar(share, "series-0");
    const cause = sampler === "greedy" && cutBy !== "schema" ? "greedy" : cutBy && FILTER_NAMES[cutBy];
    return html("td", { class: "is-cut" }, cause ? `cut: ${cause}` : percent(0));
  };
  /** @param {Row} row */
  const branchButton = ({ id, piece }) =>
    // A server may list a candidate by its text alone, which cannot be a part of a character.
    (id !== null || (!!piece.token && !piece.token.includes("\ufffd"))) &&
    html(
      "button",
      {
        type: "button",
        class: "link",
        "aria-label": `Branch with ${label(piece)}`,
        onclick: () => onBranch?.(id === null ? { text: piece.token } : { token_id: id }),
      },
      "Branch",
    );

  return html(
    "table",
    { class: "candidates" },
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        html("th", { scope: "col" }, "Candidate"),
        html("th", { scope: "col" }, heading),
        sampler && html("th", { scope: "col" }, "Sampler"),
        onBranch && html("td"),
      ),
    ),
    html(
      "tbody",
      {},
      rows.map((row) =>
        html(
          "tr",
          { "aria-current": row.isChosen && "true" },
          html("th", { scope: "row" }, chip(row.piece)),
          bar(row.probability, "series-1"),
          sampler && samplerCell(row),
          onBranch && html("td", {}, branchButton(row)),
        ),
      ),
      html(
        "tr",
        { class: "is-rest" },
        html("th", { scope: "row" }, "All others"),
        bar(leftOver(rows.map((row) => row.probability)), ""),
        sampler && bar(leftOver(rows.map((row) => row.sampler)), ""),
        onBranch && html("td"),
      ),
    ),
  );
}

/**
 * The likeliest candidates, the likeliest legal ones under a schema, and the chosen token wherever it ranks.
 * @param {Token} token
 * @param {Choice} choice
 * @param {Distribution} distribution
 * @param {number} limit
 * @returns {Row[]}
 */
function rowsOf(token, choice, distribution, limit) {
  const chosen = placeOf(token, distribution);
  const legal = choice.legal?.token_ids.slice(0, LEGAL_SHOWN) ?? [];
  const places = range(0, distribution.probs.length).filter(
    (place) => place < limit || place === chosen || legal.includes(distribution.token_ids[place]),
  );
  const rows = places.map((place) => ({
    piece: candidateAt(distribution, place),
    id: distribution.token_ids[place],
    probability: distribution.probs[place],
    sampler: choice.sampler_probs?.[place] ?? listedShare(choice.processed, distribution.token_ids[place]),
    cutBy: choice.cut_by?.[place] ?? null,
    isChosen: place === chosen,
  }));
  const listed = [...rows, ...unlistedLegalRows(token, choice, distribution)];
  if (listed.some((row) => row.isChosen) || token.logprob === null) return listed;
  const sampler = choice.processed?.selected_prob ?? null;
  const probability = Math.exp(token.logprob);
  const cutBy = choice.legal?.selected_prob === 0 ? "schema" : null;
  return [...listed, { piece: token, id: token.token_id, probability, sampler, cutBy, isChosen: true }];
}

/**
 * Under a schema, all of the model's own candidates may be illegal, so the likeliest legal ones are added.
 * @param {Token} token
 * @param {Choice} choice
 * @param {Distribution} distribution
 * @returns {Row[]}
 */
function unlistedLegalRows({ allowed, token_id }, { legal, processed }, distribution) {
  if (!legal || !allowed) return [];
  const rows = legal.token_ids.slice(0, LEGAL_SHOWN).map((id, place) => ({
    piece: candidateAt(legal, place),
    id,
    probability: legal.probs[place] * allowed,
    sampler: id === token_id ? (processed?.selected_prob ?? null) : listedShare(processed, id),
    cutBy: null,
    isChosen: id === token_id,
  }));
  return rows.filter(({ id }) => !distribution.token_ids.includes(id));
}

/**
 * An imported file lists the sampler's candidates apart. One that it lacks is 0 only if the list is whole.
 * @param {Distribution | undefined} processed
 * @param {number | null} id
 */
function listedShare(processed, id) {
  if (!processed || id === null) return null;
  const isWhole = processed.probs.reduce((sum, share) => sum + share, 0) > 1 - ROUNDING;
  return processed.probs[processed.token_ids.indexOf(id)] ?? (isWhole ? 0 : null);
}

/**
 * @param {number | null} share
 * @param {string} colour
 */
function bar(share, colour) {
  const cell = html("td", { class: `bar ${colour}` }, percent(share));
  cell.style.setProperty("--share", String(share ?? 0));
  return cell;
}
