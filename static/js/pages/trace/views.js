/**
 * The views of a trace, in the order of their tabs. A view's module and data load when it opens.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { Group } from "heatmap/components/tabs.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Source } from "heatmap/lib/sources.js"
 * @import { Info, PartName, Parts, Trace } from "heatmap/lib/types.js"
 *
 * @typedef {object} ViewContext
 * @property {Trace & { info: Info }} trace Its tokens are complete.
 * @property {Parts} parts Only the part that the view `needs` is there.
 * @property {Selection} selection
 * @property {() => number} token The index of the selected token, always in range.
 * @property {Source} source
 * @property {AbortSignal} closed Fires when the view is left.
 * @property {LentText} text
 *
 * @typedef {object} LentText The page's one text. A view colours it, and never draws a copy. When the
 *   view closes, its colours and its hold on clicks end, and later calls do nothing.
 * @property {(painting: Painting | null) => void} paint Each call replaces the last. Null gives it back.
 * @property {(clicks: Clicks | null) => void} takeClicks Null gives them back.
 * @property {() => Element} snapshot The text as it is painted, for a figure.
 *
 * @typedef {object} Painting Give `swatchOf` or `spans`.
 * @property {string} name A word or two, offered under "Colour by".
 * @property {Element} legend Takes the place of the page's own; see `components/legend.js`.
 * @property {(first: number, last: number) => string} [swatchOf] The classes of tokens `first` to `last`,
 *   which are drawn as one: a token, the bytes of a character, or folded template text. Add `is-unread`
 *   to fade a token, or `is-marked` to ring it.
 * @property {PaintedSpan[]} [spans] Each is drawn without seams. Tokens in none have no colour.
 *
 * @typedef {{ start: number, end: number, swatch: string, isMarked?: boolean }} PaintedSpan `end` is exclusive.
 *
 * @typedef {object} Clicks Arrow keys still move the selection, so the view needs its own way by keyboard.
 * @property {string} hint What a click does now, shown with the text.
 * @property {(index: number, event: MouseEvent) => boolean} onClick False lets it select the token as usual.
 *
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {(changed: Set<string> | null) => void} update
 *   Called with null once the element is in the page, then with the URL keys of each change.
 * @property {() => Figure | null} [figure] For a view of one panel. Null while it shows nothing.
 * @property {() => (Figure | null)[]} [figures] In its place, for a view of several: Export offers each by
 *   its `name`, and all of them stacked. Both are called with the view drawn at the figure's width.
 *
 * @typedef {object} ViewEntry
 * @property {string} id
 * @property {string} label
 * @property {Group} group
 * @property {string} summary One line.
 * @property {string} more A paragraph, shown on request.
 * @property {PartName} [needs] A stored part.
 * @property {string | string[]} [asks] What it asks the model for on demand, as named in `info.unavailable`.
 * @property {boolean} [needsModel] It has no tab where this site cannot run the model.
 * @property {boolean} [readsSteps] It needs only the steps of a trace that has ended, and no model.
 * @property {(trace: Trace) => boolean} [suits] False for a trace that it has nothing to say about.
 * @property {boolean} [keepsServed] A server’s answers are kept for good, so it opens although the model is gone.
 * @property {string} [route] The question that it cannot do without. An offline file with no such answer has no tab for it.
 * @property {(source: Source, selection: Selection) => boolean} [worksWith] False where a read-only page has no use for it.
 * @property {string} [withoutAttention] What it does with a hybrid model's layers that have no attention.
 * @property {() => Promise<{ mount: (context: ViewContext) => View }>} load
 */
import { mayHoldJson } from "heatmap/lib/passages.js";
import { hasSeveralParts } from "heatmap/pages/trace/sources/lines.js";

const WHAT_ELSE = { question: "What else could it have said?", short: "What else?" };
const WHY = { question: "Why this?", short: "Why this?" };
const INSIDE = { question: "Inside the model", short: "Inside the model" };

/** @type {ViewEntry[]} */
export const VIEWS = [
  {
    id: "candidates",
    label: "Candidates",
    group: WHAT_ELSE,
    summary: "What else could have come at each step, likeliest on top.",
    more:
      "Each column lists candidates until they hold most of the probability, so a long column means an open " +
      "choice. “Model” is the model’s own prediction. “With temperature” is that prediction, sharpened or " +
      "flattened. “Sampler” is what the token was drawn from, after every filter. The chosen token is " +
      "ringed, and candidates that a filter dropped are struck through.",
    needs: "candidates",
    load: () => import("heatmap/pages/trace/candidates.js"),
  },
  {
    id: "fields",
    label: "Fields",
    group: WHAT_ELSE,
    summary: "Each value of a JSON answer or a tool call, the least likely first.",
    more:
      "A field’s probability is the product of the probabilities of the tokens that spell its value. Under a " +
      "schema, “Among allowed” counts only the tokens that the schema allowed, and “Under the model” is " +
      "what the model gave the value by itself. A wide gap means that the model wanted to write something " +
      "else. On a local model, each option of an enum or a boolean is also scored whole.",
    readsSteps: true,
    suits: mayHoldJson,
    route: "fields",
    load: () => import("heatmap/pages/trace/fields.js"),
  },
  {
    id: "sampler",
    label: "Sampler",
    group: WHAT_ELSE,
    summary: "Drag the settings to see how they change each token’s chance of being picked.",
    more:
      "The model gives every token in its vocabulary a probability, and the sampler draws one at random. " +
      "Temperature sharpens or flattens the probabilities. Top-k, top-p and min-p then drop the unlikely " +
      "tokens, in that order, and what is left is scaled up to 100%. Entropy says how open the choice is: " +
      "0 is a certainty, and 2.3 is like a choice among ten equally likely tokens. Dragging changes " +
      "nothing in this trace.",
    asks: "probabilities",
    needsModel: true,
    load: () => import("heatmap/pages/trace/sampler.js"),
  },
  {
    id: "outcomes",
    label: "Outcomes",
    group: WHAT_ELSE,
    summary: "Would the model give this answer again, and at which token was it decided?",
    more:
      "The model writes its reply again many times, each with another seed, and the answers are counted. " +
      "Keeping the start of this text, and sampling only the rest, shows where the answer stopped being " +
      "open. This is the forking-paths analysis of Bigelow and others (2024). A stable answer can still be " +
      "wrong. Each range is a 95% Wilson interval for the share that endless samples would give.",
    route: "outcomes",
    keepsServed: true,
    load: () => import("heatmap/pages/trace/outcomes.js"),
  },
  {
    id: "words",
    label: "Words",
    group: WHY,
    summary: "Which earlier words led to this token: each is deleted in turn, and the model is asked again.",
    more:
      "A word’s support is how much less likely the token becomes when that word is deleted, discounted by " +
      "how likely the model was to write the word anyway. So a word that grammar alone demands counts for " +
      "little. Against a rival token, the effect is the change in their odds, with no discount. Both are in " +
      "nats: 1 is a factor of 2.7, and 2.3 is a factor of 10. Nothing here is an estimate: every number " +
      "comes from running the model.",
    asks: "logit_lens",
    route: "influence",
    load: () => import("heatmap/pages/trace/why/words.js"),
  },
  {
    id: "sources",
    label: "Sources",
    group: WHY,
    summary: "Which part of the prompt each sentence of the answer rests on.",
    more:
      "The answer is read again with each span of the prompt deleted, and with each one kept alone. “Loss " +
      "if deleted” is how far a sentence’s log-probability falls without the span. “Lift alone” is how far " +
      "it rises with only that span, against none, which also finds two documents that say the same. Any " +
      "text lifts a sentence a little, so a span stands out only if it is well ahead of the others. The " +
      "prompt’s last span, usually the question, and the answer’s earlier sentences always stay.",
    asks: "logit_lens",
    route: "sources",
    suits: hasSeveralParts,
    load: () => import("heatmap/pages/trace/sources.js"),
  },
  {
    id: "parts",
    label: "Parts",
    group: WHY,
    summary: "Which parts of the model pushed for this token, and which pushed against it.",
    more:
      "This is direct logit attribution. Each layer has attention heads, which fetch from earlier tokens, " +
      "and an MLP, which works on one token at a time. Each adds to the token’s score, or logit, and their " +
      "shares add up exactly to its lead over another token. A lead of 1 makes it 2.7 times as likely. A " +
      "part can also act through later ones, which these shares do not show and Patching does. An MLP’s " +
      "share splits further into its neurons: 8.253 is layer 8, neuron 253.",
    asks: "logit_lens",
    route: "attribution",
    withoutAttention: "The share of the part that stands in their place is under Mixer.",
    load: () => import("heatmap/pages/trace/why/attribution.js"),
  },
  {
    id: "patching",
    label: "Patching",
    group: WHY,
    summary: "Change a word, and see where inside the model that change is carried.",
    more:
      "This is activation patching. The model reads the changed prompt, with one of its inner values at a " +
      "time copied back from the original run. A cell shows how much of the gap between the two runs that " +
      "closes. The gap is measured in log-probability, so it counts factors and not percentage points: on " +
      "the way from 1% to 100%, reaching 10% is half of it. The stream is the running vector that each " +
      "layer reads and adds to.",
    asks: "logit_lens",
    worksWith: ({ patching, derive }, selection) => !!patching && !!(derive || selection.text("corrupted")),
    load: () => import("heatmap/pages/trace/why/patching.js"),
  },
  {
    id: "circuit",
    label: "Circuit",
    group: WHY,
    summary: "Change a word, and find the few neurons that carry that change.",
    more:
      "A neuron is one of the thousands of numbers inside a layer’s MLP, and 8.253 is layer 8, neuron 253. " +
      "Gradients rank every neuron at every token by how far it would move the changed prompt toward the " +
      "original. The model then reads the changed prompt with the highest ranked copied back, alone and " +
      "together, so every number here comes from an exact run. Neurons carry the difference once they close " +
      "80% of the gap, which is measured in log-probability as in Patching.",
    asks: ["logit_lens", "neurons"],
    worksWith: ({ circuit, derive }, selection) => !!circuit && !!(derive || selection.text("corrupted")),
    load: () => import("heatmap/pages/trace/why/circuit.js"),
  },
  {
    id: "steering",
    label: "Steering",
    group: WHY,
    summary: "Nudge the model toward one idea and away from another, and see what it writes.",
    more:
      "The model reads both phrases. The difference between its activations for the two is multiplied by " +
      "the strength, and added to the input of the chosen layer at every position. The trace is then run " +
      "again with the same seed, so any change in the text comes from the nudge.",
    asks: "logit_lens",
    worksWith: ({ derive }) => !!derive,
    load: () => import("heatmap/pages/trace/why/steering.js"),
  },
  {
    id: "layers",
    label: "Layers",
    group: INSIDE,
    summary: "What the model would have said, had it stopped after each layer.",
    more:
      "This is the logit lens: each layer’s output is read as if it were the last. A cell holds that " +
      "layer’s first choice for the token above the column, and is ringed where that is the token that " +
      "came. The model’s last layer is its real prediction. Early layers were never trained to be read " +
      "this way, so their guesses are only a hint of what they hold.",
    needs: "lens",
    load: () => import("heatmap/pages/trace/layers.js"),
  },
  {
    id: "attention",
    label: "Attention",
    group: INSIDE,
    summary: "Which earlier tokens the model looked at as it predicted this one.",
    more:
      "A token is predicted from the position just before it, where each head shares 100% of its attention " +
      "among the tokens so far. Head 4.11 is layer 4, head 11. A previous-token head looks one token back. " +
      "An induction head looks at what followed the same token earlier. A sink rests on the first token, " +
      "and a head with high entropy looks everywhere. Attention shows where a head looks, not whether that " +
      "mattered: Words and Parts show that.",
    needs: "attention",
    withoutAttention: "Only the attention layers are shown.",
    load: () => import("heatmap/pages/trace/attention.js"),
  },
  {
    id: "activations",
    label: "Activations",
    group: INSIDE,
    summary: "How strong the signal is inside each layer, at each token.",
    more:
      "Each layer reads a running vector, the residual stream, and its attention and its MLP each add to " +
      "it. The L2 norm is a vector’s length. Mean size is the average size of its values, and sparsity is " +
      "the share of them that are smaller than 0.000001. The top dimensions are its largest values. A " +
      "token’s column is read where that token was predicted, one position back. The first column is often " +
      "far larger than the rest, so it does not set the scale.",
    needs: "activations",
    withoutAttention: "There, “Attention output” is the output of the part that stands in its place.",
    load: () => import("heatmap/pages/trace/activations.js"),
  },
  {
    id: "trajectories",
    label: "Trajectories",
    group: INSIDE,
    summary: "How the model’s picture of each chosen token moves from layer to layer.",
    more:
      "Inside the model a token is a long vector, the residual stream. A path shows that vector after each " +
      "layer, flattened onto the two directions in which the chosen tokens vary most (PCA). Adding or " +
      "removing a token changes those directions, and each axis says how much of the variation it holds. " +
      "Vectors grow with depth, and the first token’s is far longer than the rest. “Normalise” scales each " +
      "to length 1, which leaves only its direction.",
    asks: "trajectories",
    route: "trajectories",
    load: () => import("heatmap/pages/trace/trajectories.js"),
  },
];

/** @type {ViewEntry} It takes the place of the views that a served or imported trace cannot have. */
export const LOOK_INSIDE = {
  id: "inside",
  label: "Look inside",
  group: INSIDE,
  summary:
    "To see why each token came, and what happened in the layers, have a model on this site read the same text.",
  more:
    "A server or a file gives only probabilities. The other views need the model itself, so this makes a " +
    "new trace in which a local model scores the same text. If that is another model than the one that " +
    "wrote the text, the new trace explains how the local model reads it.",
  load: () => import("heatmap/pages/trace/look-inside.js"),
};

/**
 * Links from releases 1.0 and 1.1 say `view=why` for what are now four views. Their other keys tell which.
 * @param {Selection} selection
 */
export function updateOldLink(selection) {
  if (selection.text("view") !== "why") return;
  const has = (/** @type {string[]} */ ...keys) => keys.some((key) => selection.text(key) !== null);
  const isParts = has("head", "off", "everywhere", "same_text") && !has("by", "split", "phrase");
  selection.set({ view: has("corrupted") ? "patching" : isParts ? "parts" : "words" }, { isStep: true });
}
