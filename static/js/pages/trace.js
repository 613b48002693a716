import { find, pageData } from "heatmap/lib/dom.js";
import { messageOf, Refusal, send } from "heatmap/lib/http.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { Selection } from "heatmap/lib/selection.js";
import { apiSource } from "heatmap/lib/sources.js";
import { refreshWhile } from "heatmap/lib/watch.js";
import { startTraceDialogs } from "heatmap/pages/trace/dialogs.js";
import { startExportMenu, startViewer } from "heatmap/pages/trace/viewer.js";
import { watchTrace } from "heatmap/pages/trace/watch.js";

const trace = pageData("trace");
const api = `/api/traces/${trace.id}/`;
const selection = new Selection();
const viewer = startViewer(trace, apiSource(trace, { isReadOnly: false }), selection);

watchTrace(viewer, api);
startExportMenu(viewer);
startTraceDialogs(trace, selection, api);
startSamples();
showLeftNotice(find("main"));

/** The traces that were asked for together are kept up to date, and cancelled together. */
function startSamples() {
  const panel = document.querySelector(".samples");
  panel?.addEventListener("click", async ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    const alert = find("[role=alert]", panel);
    [target.disabled, alert.textContent] = [true, ""];
    const addresses = [...panel.querySelectorAll("[data-cancel]")].map((one) =>
      one.getAttribute("data-cancel"),
    );
    await Promise.all(addresses.map((address) => send("POST", String(address)).catch(unlessEnded))).catch(
      (error) => {
        [target.disabled, alert.textContent] = [false, messageOf(error)];
      },
    );
  });
  refreshWhile("#samples [data-unfinished]");
}

/** @param {unknown} error */
function unlessEnded(error) {
  if (!(error instanceof Refusal && error.status === 409)) throw error;
}
