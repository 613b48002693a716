import { startCopyButtons } from "heatmap/components/copy.js";

startCopyButtons();
