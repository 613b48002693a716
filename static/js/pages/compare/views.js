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
    summary: "The two traces token by token, with B's value less A's.",
    more:
      "With the same tokenizer, step is set against step. With different ones, a column is the smallest " +
      "stretch of text that both spell with whole tokens, and log-probabilities are summed over it. Tokens " +
      "that differ are ringed, and have no difference: select one to see A's token under B.",
    create: stepsView,
  },
  {
    id: "layers",
    label: "Layers",
    summary: "In which layers the two part ways on each token.",
    more:
      "Each cell is the logit lens's probability for B's token at that layer, less its probability for " +
      "A's. An ablation shows from the layer of the part that was switched off. Layers are paired by number, " +
      "and ≠ marks a step where B has another token.",
    create: lensView,
  },
  {
    id: "activations",
    label: "Activations",
    summary: "How far apart the two traces' internal vectors are, by layer and step.",
    more:
      "Both traces are replayed, and their whole vectors compared where each step was predicted. L2 is the " +
      "distance between them. Cosine is 1 where they point the same way, whatever their lengths. With the " +
      "same tokenizer, only steps with the same token are compared.",
    create: activationsView,
  },
];
