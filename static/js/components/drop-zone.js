/** @param {DragEvent} event */
const carriesFiles = (event) => event.dataTransfer?.types.includes("Files");

/**
 * Take files that are dropped anywhere on the page.
 * @param {HTMLElement} zone Lights up while they are dragged.
 * @param {(files: FileList) => void} take
 */
export function onFilesDropped(zone, take) {
  addEventListener("dragover", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    zone.classList.add("is-target");
  });
  addEventListener("dragleave", () => zone.classList.remove("is-target"));
  addEventListener("drop", (event) => {
    if (!event.dataTransfer || !carriesFiles(event)) return;
    event.preventDefault();
    zone.classList.remove("is-target");
    take(event.dataTransfer.files);
  });
}
