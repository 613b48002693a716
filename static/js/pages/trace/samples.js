/** The traces that were asked for together: kept up to date, and cancelled together. */
import { find } from "heatmap/lib/dom.js";
import { messageOf, Refusal, send } from "heatmap/lib/http.js";
import { refreshWhile } from "heatmap/lib/refresh.js";

export function startSamples() {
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
