/**
 * From a neuron's panel to the studies on its model, in whose cases it can be looked for.
 *
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { ViewContext } from "heatmap/pages/trace/views.js"
 * @typedef {{ id: string, url: string, title: string, models: string[], case_count: number }} ListedStudy
 */
import { createSlot } from "heatmap/components/slot.js";
import { html, setChildren } from "heatmap/lib/dom.js";
import { get } from "heatmap/lib/http.js";
import { counted } from "heatmap/lib/numbers.js";
import { printable } from "heatmap/lib/tokens.js";

// The list is of the newest studies, so it stops after a few pages of each kind.
const [MOST_LISTED, MOST_PAGES] = [8, 4];

/**
 * The viewer's own studies on a model, and then public ones.
 * @param {string} model
 * @param {Waiting} waiting
 */
async function studiesOn(model, waiting) {
  /** @type {Map<string, ListedStudy>} */
  const found = new Map();
  for (const mine of [true, false]) {
    for (let page = 1; page <= MOST_PAGES && found.size < MOST_LISTED; page++) {
      /** @type {{ results: ListedStudy[], next: string | null } | null} */
      const listed = await get(`/api/studies/?mine=${mine}&page=${page}`, waiting).catch((error) => {
        // A site may keep its gallery for accounts.
        if (error.status === 403) return null;
        throw error;
      });
      for (const study of listed?.results ?? []) if (study.models.includes(model)) found.set(study.id, study);
      if (!listed?.next) break;
    }
  }
  return [...found.values()].slice(0, MOST_LISTED);
}

/** @param {ViewContext} context */
export function createStudyLinks({ trace, source, closed }) {
  const model = trace.info.model.alias ?? "";
  const [slot, list] = [createSlot(closed), html("ul")];
  /** @type {ListedStudy[]} */
  let studies = [];
  let neuron = "";

  function draw() {
    const query = new URLSearchParams({ view: "neuron", neuron, model });
    const links = studies.map(({ url, title, case_count }) =>
      html(
        "li",
        {},
        html("a", { href: `${url}?${query}` }, printable(title)),
        `, ${counted(case_count, "case")}`,
      ),
    );
    setChildren(list, links);
  }

  /** @param {Waiting} waiting */
  async function load(waiting) {
    studies = await studiesOn(model, waiting);
    draw();
    const lead = studies.length
      ? "Choose a study, to see where this neuron fires most in its cases."
      : `There is no study on ${model} here yet.`;
    const maker = html("a", { href: "/studies/new/" }, "Make a study of your own texts");
    return [
      html("p", { class: "hint" }, lead),
      list,
      html("p", { class: "hint" }, maker, ", and it will be listed here."),
    ];
  }

  const element = html(
    "details",
    { hidden: !source.derive, ontoggle: (event) => event.target.open && slot.load(load) },
    html("summary", {}, "Where else does it fire?"),
    slot.element,
  );
  return {
    element,
    /** @param {number} layer @param {number} index */
    show(layer, index) {
      neuron = `${layer}.${index}`;
      draw();
    },
  };
}
