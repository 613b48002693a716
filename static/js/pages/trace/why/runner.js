/**
 * Making a new trace from this one and going to it, once at a time, with a place for a refusal.
 *
 * @import { Derivation, Made } from "heatmap/lib/sources.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 */
import { html } from "heatmap/lib/dom.js";
import { messageOf } from "heatmap/lib/http.js";
import { comparisonFrom } from "heatmap/pages/trace/comparison.js";

/** @param {ViewContext} context */
export function createRunner({ source, closed, token }) {
  const element = html("p", { class: "notice is-error", role: "alert" });
  let isRunning = false;

  /**
   * @param {Derivation} route
   * @param {object | Promise<object>} body
   * @param {(made: Made) => string} addressOf
   */
  async function run(route, body, addressOf) {
    if (!source.derive || isRunning) return;
    isRunning = true;
    element.textContent = "";
    try {
      location.assign(addressOf(await source.derive(route, await body)));
    } catch (error) {
      isRunning = false;
      element.textContent = messageOf(error);
      element.scrollIntoView({ block: "nearest" });
    }
  }

  function reset() {
    isRunning = false;
  }

  // Back can bring the page out of the browser's cache, just as it was left.
  addEventListener("pageshow", reset, { signal: closed });
  return {
    element,
    run,
    /** @type {(route: Derivation, body: object) => void} Then show it beside this trace, on this token. */
    compare: (route, body) => run(route, body, (made) => comparisonFrom(String(made.compare_url), token())),
  };
}
