import { find, pageData } from "heatmap/lib/dom.js";
import { Selection } from "heatmap/lib/selection.js";
import { apiSource } from "heatmap/pages/study/sources.js";
import { startViewer, watchStudy } from "heatmap/pages/study/viewer.js";

const study = pageData("study");
const api = `/api/studies/${study.id}/`;
const selection = new Selection({ keepsHistory: false });
const viewer = startViewer({ study, selection, source: apiSource(api, { isReadOnly: true }) });
const linkToPage = () => find("#open").setAttribute("href", `/s/${study.id}/${selection.search}`);

watchStudy(viewer, api);
selection.subscribe(linkToPage);
linkToPage();
find("main").classList.toggle("is-aimed", viewer.isAimed());
if (!find("main").classList.contains("is-alone")) viewer.reveal();
