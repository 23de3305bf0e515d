/** The annotation screen: which case is open, and what a user can ask for. */

import { byId, Notice } from "./dom.ts";
import { axisOf } from "./ellipse.ts";
import { BACKGROUND } from "./regions.ts";
import { nextCase, Session, type Advice } from "./session.ts";
import type { Vector } from "./space.ts";
import { Tools } from "./tools.ts";
import { Viewer } from "./viewer.ts";

const WHOLE_TUMOR = 11;

export class Annotator {
  readonly viewer = new Viewer(byId("scan"));
  readonly tools = new Tools(byId("marks"), this.viewer);
  readonly notice = new Notice(byId("notice"));
  session: Session | null = null;
  sequence = "";
  showsWeak = false;
  /** Whether a case is being opened or saved. */
  waiting = false;
  onchange = () => {};
  onsaved = () => {};
  #ahead: Promise<Session | null> | null = null;
  #weak: { of: unknown; codes: Uint8Array | null } = { of: null, codes: null };
  #windows = new Map<string, number[]>();
  #hadProblem = false;
  #start: Vector | null = null;

  constructor() {
    this.tools.onchange = () => this.#update();
  }

  open(id: string): void {
    this.#task("Opening…", async () => {
      const ahead = await this.#ahead?.catch(() => null);
      if (ahead?.about.id === id) this.#ahead = null;
      await this.#show(ahead?.about.id === id ? ahead : await this.#load(id));
    });
  }

  next(): void {
    this.#task("Finding the next case…", () => this.#goOn());
  }

  save(): void {
    this.#task("Saving…", async () => {
      const retraining = await this.session?.save(false);
      this.onsaved();
      return `The marks are saved.${retraining ? " Training has begun." : ""}`;
    });
  }

  accept(): void {
    const { session } = this;
    if (!session) return;
    this.#task("Saving…", async () => {
      const retraining = await session.save(true);
      this.onsaved();
      const outcome = `${session.about.id} is accepted.${retraining ? " Training has begun." : ""}`;
      return `${outcome} ${(await this.#goOn()) ?? ""}`;
    });
  }

  showSequence(sequence: string): void {
    const { session } = this;
    if (!session) return;
    this.#windows.set(this.sequence, this.viewer.style.window);
    this.sequence = sequence;
    this.#update();
    this.notice.attempt(async () => {
      const scan = await session.scan(sequence);
      if (session !== this.session || sequence !== this.sequence) return;
      this.viewer.style.window = this.#windows.get(sequence) ?? [0, 1];
      this.viewer.setScan(scan);
    });
  }

  cycleSequence(by: number): void {
    const all = this.session?.about.sequences ?? [];
    this.showSequence(all.at((all.indexOf(this.sequence) + by) % all.length) ?? "");
  }

  restyle(changes: Partial<Viewer["style"]>): void {
    Object.assign(this.viewer.style, changes);
    this.viewer.redraw();
    this.#update();
  }

  toggleWeak(): void {
    this.showsWeak = !this.showsWeak;
    this.#update();
  }

  resetView(): void {
    this.viewer.zoomBy(0);
    this.restyle({ window: [0, 1] });
  }

  goTo(position: Vector): void {
    this.viewer.moveTo(this.viewer.space.voxel(position));
  }

  /** One at a time, so that a key that is held down cannot accept a case unseen. */
  #task(caption: string, work: () => Promise<string | void>): void {
    if (this.waiting) return;
    this.waiting = true;
    this.notice.show(caption);
    this.#update();
    this.notice.attempt(async () => {
      try {
        this.notice.show((await work()) ?? "", "done");
      } finally {
        this.waiting = false;
        this.#update();
      }
    });
  }

  async #goOn(): Promise<string | void> {
    let session = await this.#ahead?.catch(() => null);
    this.#ahead = null;
    if (!session || session.about.id === this.session?.about.id) session = await this.#loadNext();
    if (!session) return "No case is waiting for you. Any that are left are with other annotators.";
    if (session.about.state !== "accepted") return this.#show(session);
    if (!this.session) await this.#show(session);
    return "Every case has an accepted label.";
  }

  async #load(id: string, advice?: Advice): Promise<Session> {
    const opening = Session.open(id, advice);
    const [session] = await Promise.all([opening, new Promise((sent) => setTimeout(sent)).then(() => this.viewer.start())]);
    return session;
  }

  async #loadNext(): Promise<Session | null> {
    const advice = await nextCase();
    return advice.id ? this.#load(advice.id, advice) : null;
  }

  async #show(session: Session): Promise<void> {
    const [first, ...others] = session.about.sequences;
    await this.viewer.open(session.space, await session.scan(first));
    if (this.session) this.session.onchange = () => {};
    this.#windows.clear();
    this.viewer.style.window = [0, 1];
    this.session = this.tools.session = session;
    [this.sequence, this.tools.selected] = [first, null];
    this.#startAt(session);
    history.replaceState(null, "", `#${encodeURIComponent(session.about.id)}`);
    this.onsaved();

    let fetched = false;
    session.onchange = () => {
      this.#update();
      if (session.busy || fetched) return;
      // What is not on the screen waits until the label is.
      fetched = true;
      void (async () => {
        for (const sequence of others) await session.scan(sequence);
        await session.fetchAdvice();
        this.#fetchAhead();
      })().catch(() => (fetched = false));
    };
    if (session.label || session.busy) session.onchange();
    else {
      // The scan is painted before the server takes the processor.
      for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
      session.refresh();
    }
  }

  #fetchAhead(): void {
    this.#ahead ??= this.#loadNext().then((session) => {
      if (!session || session.about.id === this.session?.about.id) return null;
      session.refresh();
      return session;
    });
    this.#ahead.catch(() => (this.#ahead = null));
  }

  /** On the first mark, or else on the widest slice of the label, when that comes. */
  #startAt({ marks, space }: Session): void {
    const [stroke] = marks.strokes.keys();
    this.#start = null;
    if (marks.ellipses.length) {
      this.goTo(marks.ellipses[0].center);
      for (const ellipse of marks.ellipses.toReversed()) {
        const axis = axisOf(ellipse);
        this.viewer.moveTo(this.viewer.cursor.with(axis, space.voxel(ellipse.center)[axis]));
      }
    } else if (stroke !== undefined) this.viewer.moveTo(space.unflatten(stroke));
    else this.#start = this.viewer.cursor;
  }

  #update(): void {
    const { session } = this;
    if (session) {
      const center = session.label?.summary.center;
      const untouched = this.#start === this.viewer.cursor && !session.history.canUndo;
      if (center && untouched && !this.tools.dragging) this.goTo(center);
      this.viewer.setLabel(this.showsWeak ? this.#weakLabels(session) : (session.label?.codes ?? null));
      if (session.problem) this.notice.show(session.problem, "error");
      else if (session.busy || this.#hadProblem) this.notice.clearError();
      this.#hadProblem = Boolean(session.problem);
    }
    this.tools.draw();
    this.onchange();
  }

  #weakLabels(session: Session): Uint8Array | null {
    const { ellipses } = session.marks;
    if (this.#weak.of !== ellipses) {
      const weak: { of: unknown; codes: Uint8Array | null } = (this.#weak = { of: ellipses, codes: null });
      this.notice.attempt(async () => {
        if (!ellipses.length) return;
        weak.codes = (await session.weakLabels()).map((code) => [0, WHOLE_TUMOR, BACKGROUND][code]);
        this.#update();
      });
    }
    return this.#weak.codes;
  }
}
