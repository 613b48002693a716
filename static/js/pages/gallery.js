import { find } from "heatmap/lib/dom.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { refreshWhile } from "heatmap/lib/refresh.js";
import { startPromptBox } from "heatmap/pages/prompt-box.js";

const filters = /** @type {HTMLFormElement} */ (find("#filters"));

startPromptBox();
filters.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) filters.requestSubmit();
});
showLeftNotice(find("#traces"));
refreshWhile("#examples-coming, [data-unfinished]");
