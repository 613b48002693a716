/**
 * Shows the operator the offer to look inside the file that a trace's server runs, if there is one.
 * Finding the file calls the server, so the trace's page does not wait for it.
 */

const slot = /** @type {HTMLElement} */ (document.getElementById("served-file"));

fetch(String(slot.dataset.url))
  .then(async (response) => {
    if (response.status !== 200) return;
    slot.innerHTML = await response.text();
    slot.hidden = false;
  })
  // The usual Look inside is still there.
  .catch(() => null);
