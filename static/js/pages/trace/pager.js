/**
 * Follow the selection through a long text: fetch the window that holds the selected token.
 *
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Trace } from "heatmap/lib/types.js"
 */
import { find, html, pageData } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";
import { refreshRegions } from "heatmap/lib/watch.js";
import { ABSENT } from "heatmap/lib/window.js";

/**
 * @param {object} page
 * @param {Trace} page.trace Given the new window in place.
 * @param {Selection} page.selection
 * @param {() => number} page.wanted The token that the URL asks for.
 * @param {() => void} page.onMove Draws the new window.
 */
export function startPager({ trace, selection, wanted, onMove }) {
  const pager = find("#pager");
  const problem = html("p", { class: "notice is-error", role: "alert" });
  let isLoading = false;

  async function follow() {
    if (isLoading || trace.tokens[wanted()] !== ABSENT) return;
    const [asked, hadFocus] = [wanted(), pager.contains(document.activeElement)];
    isLoading = true;
    find("#text").ariaBusy = "true";
    problem.remove();
    try {
      Object.assign(trace, pageData("trace", await refreshRegions()));
      onMove();
      if (hadFocus) find("#text .token-text").focus({ preventScroll: true });
    } catch (error) {
      problem.textContent = messageOf(error);
      pager.after(problem);
    }
    isLoading = false;
    find("#text").ariaBusy = "false";
    if (wanted() !== asked) follow();
  }

  /** @param {Event} event @param {string} token */
  function go(event, token) {
    event.preventDefault();
    selection.set({ token: Number(token) });
    follow();
  }

  pager.addEventListener("click", (event) => {
    const token = event.target instanceof HTMLAnchorElement && event.target.dataset.token;
    if (token && !event.ctrlKey && !event.metaKey) go(event, token);
  });
  pager.addEventListener("submit", (event) => go(event, pager.querySelector("input")?.value ?? ""));
  selection.subscribe((changed) => changed.has("token") && follow());
}
