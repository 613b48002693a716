/**
 * The views of a comparison, in the order of their tabs.
 */
import { activationsView } from "heatmap/pages/compare/activations.js";
import { lensView } from "heatmap/pages/compare/lens.js";
import { stepsView } from "heatmap/pages/compare/steps.js";

export const VIEWS = [
  {
    id: "steps",
    label: "Aligned steps",
    summary: "The two texts token by token, with the change from A to B.",
    more:
      "×2 means twice as likely in B, and ÷2 half as likely. Blue always means that the token does better " +
      "in B, or that B is surer. Tokens that differ are ringed, and have no change to show: select one to " +
      "see how likely B finds A's token. Where the two models cut a word into different tokens, its column " +
      "gives the probability of the whole word.",
    create: stepsView,
  },
  {
    id: "layers",
    label: "Layers",
    summary: "The layers at which each token becomes more or less likely in B than in A.",
    more:
      "The logit lens reads a prediction from each layer, as if the model ended there. A cell is that " +
      "layer's probability for B's token, minus its probability for A's. A part that was switched off shows " +
      "from its own layer on. Layers are paired by number, and ≠ marks a step where B has another token.",
    create: lensView,
  },
  {
    id: "activations",
    label: "Activations",
    summary: "How different the model's inner state is in A and B, at each layer and step.",
    more:
      "The model's state at a layer is a vector, a long list of numbers. Both traces are run again, and " +
      "their vectors are compared where each step was predicted. L2 is the distance between them. Cosine is " +
      "1 where they point the same way, whatever their lengths. With one tokenizer, only steps with the " +
      "same token are compared.",
    create: activationsView,
  },
];
