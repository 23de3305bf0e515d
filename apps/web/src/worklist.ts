/** The cases, each with its state. */

import type { Annotator } from "./annotator.ts";
import { json } from "./api.ts";
import { byId, fill, h } from "./dom.ts";

interface Listing {
  total: number;
  completed: number;
  matching: number;
  cases: { id: string; state: string; problem: string | null }[];
}

const MEANINGS: Record<string, string> = {
  new: "No one has marked it",
  taken: "Another annotator has it",
  draft: "You have marks on it that are not saved",
  marked: "It has saved marks, and no accepted label",
  accepted: "It has an accepted label",
  waiting: "It has not been prepared yet",
  problem: "It cannot be opened",
};

export function badge(state: string): HTMLElement {
  return h("span", { className: `badge ${state}`, title: MEANINGS[state] ?? "" }, state);
}

/** Returns what lists the cases again. */
export function buildWorklist(app: Annotator): () => void {
  const search = byId<HTMLInputElement>("search");
  let newest = 0;
  const list = () =>
    app.notice.attempt(async () => {
      const asked = ++newest;
      const listing = await json<Listing>("GET", "/annotator/cases", { search: search.value });
      if (asked !== newest) return;
      const rows = listing.cases.map(({ id, state, problem }) => {
        const properties = { title: problem ?? id, ariaCurrent: `${id === app.session?.about.id}`, onclick: () => app.open(id) };
        return h("li", {}, h("button", properties, h("span", {}, id), badge(state)));
      });
      const more = listing.matching - rows.length;
      fill(
        byId("cases"),
        ...rows,
        more > 0 && h("li", { className: "quiet" }, `${more} more. Search to find them.`),
        !rows.length && h("li", { className: "quiet" }, listing.total ? "No case matches." : "The studies folder holds no scans."),
      );
      fill(byId("counts"), h("progress", { max: listing.total || 1, value: listing.completed }), `${listing.completed} of ${listing.total} have saved work`);
    });
  search.oninput = list;
  addEventListener("focus", list);
  return list;
}
