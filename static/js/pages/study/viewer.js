/**
 * Puts a study's plots and views under its finding, for the page, the embed and the offline file.
 *
 * @import { Patch } from "heatmap/lib/selection.js"
 * @import { Context, Panel } from "heatmap/pages/study/types.js"
 * @typedef {ReturnType<typeof startViewer>} Viewer
 */
import { startFigureMenu } from "heatmap/components/figure-menu.js";
import { startViewHost } from "heatmap/components/view-host.js";
import { find, pageData } from "heatmap/lib/dom.js";
import { clamp } from "heatmap/lib/numbers.js";
import { isEditing, refreshRegions, watch } from "heatmap/lib/watch.js";
import { createConfusion } from "heatmap/pages/study/confusion.js";
import { createDivergence } from "heatmap/pages/study/divergence.js";
import { NO_FILTERS } from "heatmap/pages/study/filters.js";
import { createMargins } from "heatmap/pages/study/margins.js";
import { createMeanAttribution, createMeanPatching } from "heatmap/pages/study/means.js";
import { createNeuron } from "heatmap/pages/study/neuron.js";
import { createRecipes, promptOf } from "heatmap/pages/study/recipes.js";
import { createReliability } from "heatmap/pages/study/reliability.js";
import { createRows } from "heatmap/pages/study/rows.js";
import { createScores } from "heatmap/pages/study/scores.js";

/** @param {Context} context */
const canAverage = ({ study, source }) =>
  source.mean !== null && study.expected !== null && study.answer === null;

/** @type {{ id: string, label: string, create: (context: Context) => Panel, isOffered?: (context: Context) => boolean }[]} */
const VIEWS = [
  { id: "rows", label: "Rows", create: createRows },
  {
    id: "reliability",
    label: "Reliability",
    create: createReliability,
    isOffered: ({ study }) => study.expected !== null,
  },
  { id: "prompts", label: "Prompts", create: createRecipes },
  { id: "attribution", label: "Mean attribution", create: createMeanAttribution, isOffered: canAverage },
  {
    id: "patching",
    label: "Mean patching",
    create: createMeanPatching,
    isOffered: (context) => canAverage(context) && context.study.recipes.length > 1,
  },
  {
    id: "divergence",
    label: "Divergence",
    create: createDivergence,
    isOffered: ({ study, source }) => source.mean !== null && study.recipes.length > 1,
  },
  {
    id: "neuron",
    label: "Neuron",
    create: createNeuron,
    // A neuron is found in a trace, whose panel links here.
    isOffered: ({ source, selection }) => source.mean !== null && selection.text("neuron") !== null,
  },
];

/** @param {Context} context */
export function startViewer(context) {
  const { study, selection } = context;
  const hasMargins = study.expected !== null && study.answer === null;
  const plots = hasMargins ? [createConfusion(context, showRows), createMargins(context)] : [];
  const overview = [createScores(context), ...plots];
  // A panel is made once, so that it keeps its rows or its answer while another is open.
  const entries = VIEWS.filter(({ isOffered }) => isOffered?.(context) ?? true).map(
    ({ id, label, create }) => ({ id, label, panel: create(context) }),
  );

  find("#plots").append(...plots.map(({ element }) => element));
  for (const { update } of overview) update();
  const { view } = startViewHost({
    entries,
    selection,
    mount: ({ panel }) => panel,
    onPick: (id) => selection.set({ view: id === "rows" ? null : id, cell: null }),
  });

  const isAimed = () => ["view", ...Object.keys(NO_FILTERS)].some((key) => selection.text(key));

  /** @param {Patch} filters */
  function showRows(filters) {
    selection.set({ ...NO_FILTERS, view: null, order: null, ...filters });
    find("#tab-rows").focus({ preventScroll: true });
    find("#views").scrollIntoView();
  }

  if (matchMedia("(width < 40rem)").matches) find("#caveats").removeAttribute("open");
  find("#caveats").addEventListener("click", (event) => {
    if (!(event.target instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    showRows(Object.fromEntries(new URLSearchParams(event.target.search)));
  });

  return {
    study,
    refresh() {
      for (const { update } of [...overview, view()]) update();
    },
    /** Whether the link names a view or some rows, and not the finding. */
    isAimed,
    /** A link to a view or to some rows opens on them. It scrolls this page alone, and not one around it. */
    reveal() {
      const [visit] = /** @type {PerformanceNavigationTiming[]} */ (
        performance.getEntriesByType("navigation")
      );
      if (isAimed() && visit?.type === "navigate")
        scrollBy(0, find("#views").getBoundingClientRect().top - 8);
    },
    /** The open view's own figure, or else the plots above it. */
    figures() {
      const { figures } = view();
      return (figures ? [{ figures }] : overview).flatMap(
        (panel) => panel.figures?.(find("#tab-panel").clientWidth) ?? [],
      );
    },
  };
}

/**
 * Follow a study while it runs. The server words the finding, so the page itself is fetched again.
 * @param {Viewer} viewer
 * @param {string} api
 */
export async function watchStudy({ study, refresh }, api) {
  const notice = document.getElementById("progress");
  if (!notice) return;
  await watch(notice, {
    isRunning: () => study.is_running,
    async poll(say) {
      if (document.hidden || isEditing()) return;
      Object.assign(study, pageData("study", await refreshRegions()));
      say("");
      refresh();
    },
    firstPause: 700,
    // A large study's summary takes a while, and watching it must not hold up the site.
    nextPause: (took) => clamp(10 * took, 700, 5000),
    cancelUrl: `${api}cancel/`,
  });
  notice.remove();
}

/** @param {Viewer} viewer */
export function startExportMenu({ study, figures }) {
  startFigureMenu({
    figures: { text: () => [], view: figures },
    sheet: (kind) => ({
      name: `${[...study.title].slice(0, 40).join("")} ${kind.slice(0, 24)}`,
      prompts: study.recipes.map((variant) => [variant.name, shortened(promptOf(variant))]),
      captions: [study.caption],
    }),
  });
}

/** @param {string} prompt It keeps the end, where the answer is asked for. */
function shortened(prompt) {
  const characters = [...prompt.replaceAll("\n", " ↵ ")];
  return characters.length > 240 ? `…${characters.slice(-240).join("")}` : characters.join("");
}
