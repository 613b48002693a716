import { find } from "heatmap/lib/dom.js";
import { sendOnce } from "heatmap/lib/http.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { Selection } from "heatmap/lib/selection.js";
import { refreshWhile } from "heatmap/lib/watch.js";
import { openLinkedDialog, startDialogs } from "heatmap/pages/dialogs.js";
import { startPromptBox } from "heatmap/pages/prompt-box.js";

const filters = /** @type {HTMLFormElement} */ (find("#filters"));
/** @type {string | null} */
let wanted = null;

startPromptBox();
filters.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) filters.requestSubmit();
});
startDialogs({ title: "Gallery", api: "" }, new Selection(), {
  async "new-collection-form"(_, values) {
    const { url } = await sendOnce("/api/collections/", values);
    location.assign(wanted === "new-exercise" ? `${url}#invite` : url);
  },
});
// One dialog makes both, since an exercise is a collection that is then opened to contributions.
for (const button of document.querySelectorAll("[data-linked]")) {
  button.addEventListener("click", () => {
    wanted = button.getAttribute("data-linked");
    find("#new-collection-heading").textContent = button.textContent;
    for (const hint of document.querySelectorAll("[data-about]"))
      hint.toggleAttribute("hidden", hint.getAttribute("data-about") !== wanted);
  });
  openLinkedDialog(`#${button.getAttribute("data-linked")}`, button);
}
showLeftNotice(find("#traces"));
refreshWhile("#examples-coming, [data-unfinished]");
