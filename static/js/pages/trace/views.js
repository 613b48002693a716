/**
 * The views of a trace, in the order of their tabs. A view's module and data load when it opens.
 *
 * @import { Figure } from "heatmap/components/figure.js"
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
 * @property {string} summary One line.
 * @property {string} more A paragraph, shown on request.
 * @property {PartName} [needs] A stored part.
 * @property {string} [asks] What it asks the model for on demand, as named in `info.unavailable`.
 * @property {boolean} [needsModel] It has no tab where this site cannot run the model.
 * @property {string} [withoutAttention] What it does with a hybrid model's layers that have no attention.
 * @property {() => Promise<{ mount: (context: ViewContext) => View }>} load
 */

/** @type {ViewEntry[]} */
export const VIEWS = [
  {
    id: "candidates",
    label: "Candidates",
    summary: "What else could have come at each step, likeliest on top.",
    more:
      "A column keeps candidates until they hold most of the probability, so a long column is an open " +
      "choice. Model is its own prediction, With temperature is that sharpened or flattened, and Sampler " +
      "is what the token was drawn from, after every filter. The chosen token is ringed, and candidates " +
      "that a filter cut are struck through.",
    needs: "candidates",
    load: () => import("heatmap/pages/trace/candidates.js"),
  },
  {
    id: "sampler",
    label: "Sampler",
    summary: "Drag the settings to see what this token would be drawn from.",
    more:
      "The model scores every token in its vocabulary, and the sampler draws one. Temperature sharpens or " +
      "flattens the probabilities. Top-k, top-p and min-p then cut the unlikely tokens, in that order, and " +
      "what is kept is scaled up to 100%. Entropy says how open the choice is, in nats: 0 is a certainty. " +
      "Dragging changes nothing in this trace.",
    asks: "probabilities",
    needsModel: true,
    load: () => import("heatmap/pages/trace/sampler.js"),
  },
  {
    id: "layers",
    label: "Layers",
    summary: "What the model would have said, had it stopped after each layer.",
    more:
      "This is the logit lens: each layer's output is read as if it were the last. A cell holds that " +
      "layer's first choice for the token above the column, and is ringed where that is the token that " +
      "came. The model's last layer is its real prediction. Early layers were never trained to be read " +
      "this way, so their guesses are only a hint of what they hold.",
    needs: "lens",
    load: () => import("heatmap/pages/trace/layers.js"),
  },
  {
    id: "attention",
    label: "Attention",
    summary: "Which earlier tokens the model looked at as it predicted this one.",
    more:
      "A token is predicted from the position just before it, where each head shares 100% of its attention " +
      "among the tokens so far. Head 4.11 is layer 4, head 11. A previous-token head looks one token back; " +
      "an induction head looks at what followed the same token earlier; a sink rests on the first token; " +
      "a head with high entropy looks everywhere. Attention shows where a head reads, not whether that " +
      "mattered: Why this token shows that.",
    needs: "attention",
    withoutAttention: "Only the attention layers are shown.",
    load: () => import("heatmap/pages/trace/attention.js"),
  },
  {
    id: "activations",
    label: "Activations",
    summary: "How strong the signal is inside each layer, at each token.",
    more:
      "Each layer reads a running vector, the residual stream, and its attention and its MLP each add to " +
      "it. L2 norm is a vector's length, mean size is the mean of |x|, and sparsity is the share of its " +
      "values under 0.000001 in size. The top dimensions are its largest entries. A token's column is read " +
      "where it was predicted, one position back. The first is often far larger than the rest, and does not " +
      "set the scale.",
    needs: "activations",
    withoutAttention: "There, “Attention output” is the output of the part that stands in its place.",
    load: () => import("heatmap/pages/trace/activations.js"),
  },
  {
    id: "trajectories",
    label: "Trajectories",
    summary: "How the vectors of chosen tokens move from layer to layer.",
    more:
      "A path is a token's own residual stream after each layer, projected onto the two directions in which " +
      "the chosen tokens vary most (PCA). Adding or removing a token changes those directions, and each " +
      "axis says how much of the variance it holds. Vectors grow with depth, and the first position dwarfs " +
      "the rest; Normalise scales each to length 1, which leaves only direction.",
    asks: "trajectories",
    load: () => import("heatmap/pages/trace/trajectories.js"),
  },
  {
    id: "why",
    label: "Why this token",
    summary: "Which words caused this token, and which parts of the model.",
    more:
      "Which words deletes each span in turn and measures the token again. Direct attribution splits the " +
      "token's lead in logits exactly among the heads and MLPs that wrote it; a lead of 1 makes it 2.7 times " +
      "as likely as the alternative. A part can also act through later ones, which shares do not show and " +
      "activation patching does. Nothing here is an estimate: every number comes from running the model.",
    asks: "logit_lens",
    withoutAttention: "The share of the part that stands in their place is under Mixer.",
    load: () => import("heatmap/pages/trace/why.js"),
  },
];
