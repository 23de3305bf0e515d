/** The MS-FLIM gallery: estimate candidate filters, see what each answers to, and choose. */

import { address, isMissing, json } from "./api.ts";
import { byId, choice, field, fill, h, Notice, swatch } from "./dom.ts";
import { REGIONS, SEQUENCES } from "./regions.ts";

interface Filter {
  id: string;
  selected: boolean;
  chosen_by: string;
  answers_to: Record<string, number>;
}

interface Listing {
  version: number;
  cases: string[];
  runs: number[][];
  filters: Filter[];
}

const SHOWN_AT_FIRST = 60;

export class Filters {
  #notice = new Notice();
  #runs = h("div", { className: "form administrators" });
  #sequence = choice({ flair: SEQUENCES.flair, t1ce: SEQUENCES.t1ce }, () => this.refresh());
  #layer = choice({ 1: "1", 2: "2", 3: "3" }, () => this.refresh());
  #case = choice({}, () => this.#showCards());
  #order = choice(
    { "": "In use first", ...Object.fromEntries(REGIONS.slice(0, 3).map(({ key, short }) => [key, `Best for ${short.toLowerCase()}`])) },
    () => this.#showCards(),
  );
  #count = h("span", { className: "quiet" });
  #cards = h("div", { className: "gallery" });
  #choosing: HTMLElement;
  #listing: Listing | null = null;
  #ticked = new Set<string>();
  #saving = Promise.resolve();

  constructor(train: () => void) {
    const trainOnThem = () => this.#notice.attempt(async () => {
      await this.#save();
      train();
    });
    this.#choosing = h("section", { className: "card", hidden: true },
      h("div", { className: "form" },
        field("Sequence", this.#sequence), field("Layer", this.#layer), field("Shown on", this.#case), field("Order", this.#order),
        this.#count,
        h("button", { className: "administrators", onclick: () => this.#change("Choosing…", () => this.#select({ automatic: [this.#layerName] })) }, "Choose for me"),
        h("button", { className: "administrators", onclick: () => this.#change("Saving…", () => this.#save()) }, "Save selection"),
        h("button", { className: "primary administrators", onclick: trainOnThem }, "Train from these"),
      ),
      this.#cards,
    );
    fill(
      byId("filters"),
      h("section", { className: "card" },
        h("h2", {}, "Filters from your scribbles"),
        h("p", { className: "quiet annotators" }, "An administrator estimates and selects them."),
        h("p", { className: "quiet" }, "Each run clusters every stroke into N1 patterns, then each scan's patterns into N2. Tick the filters that light up the tissues, and the sU-Net is built on them."),
        this.#runs,
        this.#notice.element,
      ),
      this.#choosing,
    );
    this.#showRuns([[10, 5], [10, 50]]);
  }

  /** Ticks that are not saved yet are saved first, so that changing layer loses none. */
  refresh(): void {
    this.#change("", () => this.#save());
  }

  get #layerName(): string {
    return `${this.#sequence.value}-${this.#layer.value}`;
  }

  /** Do something on the server, in turn, and then list the filters again. */
  #change(caption: string, work: () => Promise<unknown>): void {
    const before = this.#saving;
    const done = (async () => {
      await before;
      this.#notice.show(caption);
      await work();
      await this.#list();
    })();
    this.#saving = done.catch(() => {});
    this.#notice.attempt(() => done);
  }

  async #list(): Promise<void> {
    const query = { sequence: this.#sequence.value, layer: this.#layer.value };
    this.#listing = await json<Listing>("GET", "/filters/", query).catch((error: unknown) => {
      if (isMissing(error) && this.#choosing.hidden) return null;
      throw error;
    });
    this.#notice.show(this.#listing ? "" : "There are no filters yet. Paint strokes on a few cases, save the marks, then estimate.");
    if (!this.#listing) return;
    const { cases, filters, runs } = this.#listing;
    this.#ticked = new Set(filters.filter(({ selected }) => selected).map(({ id }) => id));
    const shown = this.#case.value;
    fill(this.#case, ...cases.map((name) => h("option", { value: name, selected: name === shown }, name)));
    this.#choosing.hidden = false;
    this.#showRuns(runs);
    this.#showCards();
  }

  async #save(): Promise<void> {
    if (!this.#listing?.filters.some(({ id, selected }) => selected !== this.#ticked.has(id))) return;
    if (!this.#ticked.size) throw new Error("Tick at least one filter, or let gliomark choose.");
    const listing = this.#listing;
    this.#listing = null;
    await this.#select({ filters: [...this.#ticked], version: listing.version });
  }

  #select(selection: object): Promise<unknown> {
    return json("PUT", "/filters/selection", {}, selection);
  }

  #showRuns(runs: number[][]): void {
    const inputs = runs.map((run) => run.map((count) => h("input", { type: "number", min: "1", value: `${count}` })));
    const typed = () => inputs.map((pair) => pair.map((input) => input.valueAsNumber));
    const groups = inputs.map(([first, second], n) =>
      h("fieldset", {}, field(`Run ${n + 1}: N1`, first), field(`Run ${n + 1}: N2`, second),
        runs.length > 1 && h("button", { className: "link", ariaLabel: `Remove run ${n + 1}`, onclick: () => this.#showRuns(typed().toSpliced(n, 1)) }, "✕"),
      ),
    );
    const estimate = () => {
      const chosen = typed();
      this.#change("Estimating filters from the saved scribbles…", () => json("POST", "/filters/", {}, { runs: chosen }));
    };
    fill(
      this.#runs,
      ...groups,
      h("button", { onclick: () => this.#showRuns([...typed(), [10, 20]]) }, "Add a run"),
      h("button", { className: this.#listing ? "" : "primary", onclick: estimate }, "Estimate filters"),
    );
  }

  #showCards(most = SHOWN_AT_FIRST): void {
    if (!this.#listing) return;
    const { filters, version } = this.#listing;
    const region = this.#order.value;
    const merit = (filter: Filter) => (region ? (filter.answers_to[region] ?? 0) : Number(this.#ticked.has(filter.id)));
    const count = () => fill(this.#count, `${this.#ticked.size} of ${filters.length} ticked`);
    const cards = filters.toSorted((a, b) => merit(b) - merit(a)).slice(0, most).map(({ id, answers_to }) => {
      const box = h("input", { type: "checkbox", checked: this.#ticked.has(id), ariaLabel: id });
      box.onchange = () => {
        this.#ticked[box.checked ? "add" : "delete"](id);
        count();
      };
      const src = address(`/filters/${id}/picture`, { image: this.#case.value, version });
      const answers = REGIONS.slice(0, 3).filter(({ key }) => key in answers_to).map(({ key, name, colour }) =>
        h("span", { title: `How well it picks out: ${name.toLowerCase()}` }, swatch(colour), answers_to[key].toFixed(1)),
      );
      return h("label", {}, h("img", { loading: "lazy", src, alt: "No picture on this case" }), h("div", {}, box, id), h("div", { className: "quiet" }, ...answers));
    });
    count();
    fill(this.#cards, ...cards, filters.length > most && h("button", { onclick: () => this.#showCards(Infinity) }, `Show all ${filters.length}`));
  }
}
