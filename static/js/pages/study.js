import { find, pageData } from "heatmap/lib/dom.js";
import { messageOf, send } from "heatmap/lib/http.js";
import { showLeftNotice } from "heatmap/lib/notice.js";
import { Selection } from "heatmap/lib/selection.js";
import { startDialogs } from "heatmap/pages/dialogs.js";
import { apiSource } from "heatmap/pages/study/sources.js";
import { startExportMenu, startViewer, watchStudy } from "heatmap/pages/study/viewer.js";

const study = pageData("study");
const api = `/api/studies/${study.id}/`;
const selection = new Selection();
const viewer = startViewer({ study, selection, source: apiSource(api, { isReadOnly: false }) });

watchStudy(viewer, api);
startExportMenu(viewer);
startDialogs({ title: study.title, api }, selection);
showLeftNotice(find("main"));
viewer.reveal();

// Resume appears when a study fails or is cancelled, which may be while its page is open.
find("#outcome").addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement) || target.id !== "resume") return;
  target.disabled = true;
  try {
    await send("POST", `${api}resume/`);
    location.reload();
  } catch (error) {
    find("#resume-error").textContent = messageOf(error);
    target.disabled = false;
  }
});
