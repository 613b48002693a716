/**
 * Puts a study's plots and views under its finding, for the page, the embed and the offline file.
 *
 * @import { Patch } from "heatmap/lib/selection.js"
 * @import { Context, Panel } from "heatmap/pages/study/types.js"
 * @typedef {ReturnType<typeof startViewer>} Viewer
 */
import { startFigureMenu } from "heatmap/components/figure-menu.js";
import { createTabs } from "heatmap/components/tabs.js";
import { find, html, setChildren } from "heatmap/lib/dom.js";
import { createConfusion } from "heatmap/pages/study/confusion.js";
import { NO_FILTERS } from "heatmap/pages/study/filters.js";
import { createMargins } from "heatmap/pages/study/margins.js";
import { createMeanAttribution, createMeanPatching } from "heatmap/pages/study/means.js";
import { createRecipes, promptOf } from "heatmap/pages/study/recipes.js";
import { createRows } from "heatmap/pages/study/rows.js";
import { createScores } from "heatmap/pages/study/scores.js";

/** @param {Context} context */
const canAverage = ({ study, source }) => source.mean !== null && study.expected !== null;

/** @type {{ id: string, label: string, create: (context: Context) => Panel, isOffered?: (context: Context) => boolean }[]} */
const VIEWS = [
  { id: "rows", label: "Rows", create: createRows },
  { id: "prompts", label: "Prompts", create: createRecipes },
  { id: "attribution", label: "Mean attribution", create: createMeanAttribution, isOffered: canAverage },
  {
    id: "patching",
    label: "Mean patching",
    create: createMeanPatching,
    isOffered: (context) => canAverage(context) && context.study.recipes.length > 1,
  },
];

/** @param {Context} context */
export function startViewer(context) {
  const { study, selection } = context;
  const plots = study.expected === null ? [] : [createConfusion(context, showRows), createMargins(context)];
  const overview = [createScores(context), ...plots];
  const views = VIEWS.filter(({ isOffered }) => isOffered?.(context) ?? true);
  const panels = new Map(views.map(({ id, create }) => [id, create(context)]));
  const holder = html("div");
  const tabs = createTabs(
    "Views",
    views,
    (id) => selection.set({ view: id === "rows" ? null : id, cell: null }),
    [holder],
  );

  const openId = () => selection.choice("view", [...panels.keys()]);
  const openView = () => /** @type {Panel} */ (panels.get(openId()));

  function showView() {
    const { element, update } = openView();
    tabs.set(openId());
    if (holder.firstChild !== element) setChildren(holder, element);
    update();
  }

  /** @param {Patch} filters */
  function showRows(filters) {
    selection.set({ ...NO_FILTERS, view: null, order: null, ...filters });
    find("#tab-rows").focus({ preventScroll: true });
    find("#views").scrollIntoView();
  }

  function refresh() {
    for (const { update } of overview) update();
    showView();
  }

  find("#plots").append(...plots.map(({ element }) => element));
  find("#views").append(tabs.element);
  find("#caveats").addEventListener("click", (event) => {
    if (!(event.target instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    showRows(Object.fromEntries(new URLSearchParams(event.target.search)));
  });
  selection.subscribe(showView);
  refresh();

  return {
    study,
    refresh,
    /** A link to a view or to some rows opens on them. It scrolls this page alone, and not one around it. */
    reveal() {
      const isAimed = ["view", ...Object.keys(NO_FILTERS)].some((key) => selection.text(key));
      const [visit] = /** @type {PerformanceNavigationTiming[]} */ (
        performance.getEntriesByType("navigation")
      );
      if (isAimed && visit?.type === "navigate") scrollBy(0, find("#views").getBoundingClientRect().top - 8);
    },
    /** The open view's own figure, or else the plots above it. */
    figures() {
      const { figures } = openView();
      return (figures ? [{ figures }] : overview).flatMap(
        (panel) => panel.figures?.(holder.clientWidth) ?? [],
      );
    },
  };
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
