import { onFilesDropped } from "heatmap/components/drop-zone.js";
import { find } from "heatmap/lib/dom.js";
import { whole } from "heatmap/lib/numbers.js";

const form = /** @type {HTMLFormElement} */ (find("#import-form"));
const zone = find("#drop-zone");
const input = /** @type {HTMLInputElement} */ (find("input", zone));
const pasted = /** @type {HTMLTextAreaElement} */ (find("#paste textarea"));
const chosen = find("#chosen");

/** A file takes the place of pasted text, which is kept, and comes back if the file is removed. */
function showChoice() {
  const file = input.files?.[0];
  const limit = Number(zone.dataset.limit);
  pasted.disabled = find("#paste").hidden = Boolean(file);
  chosen.hidden = !file;
  find("span", chosen).textContent = file ? "The file is not sent until you press Import." : "";
  find("#too-large").textContent =
    file && file.size > limit
      ? `The file must be at most ${whole(limit)} bytes; it has ${whole(file.size)}.`
      : "";
}

onFilesDropped(zone, (files) => {
  input.files = files;
  showChoice();
  find("[name=title]", form).focus();
});
input.addEventListener("change", showChoice);
// Back restores a chosen file without a change event.
addEventListener("pageshow", showChoice);
find("button", chosen).addEventListener("click", () => {
  input.value = "";
  showChoice();
  input.focus();
});
// The site refuses such a file unread, which a browser reports only as a broken connection.
form.addEventListener("submit", (event) => {
  showChoice();
  if (!find("#too-large").textContent) return;
  event.preventDefault();
  find("#too-large").scrollIntoView({ block: "center" });
});
