/** One open case: its scans, its marks, and the label that follows from them. */

import { json, Offline, voxels } from "./api.ts";
import { wordsOf } from "./dom.ts";
import { encode, History, type Marks, type SentMarks } from "./marks.ts";
import { dot, Space, type Vector } from "./space.ts";

interface Description {
  id: string;
  key: string;
  shape: number[];
  spacing: Vector;
  to_frame: Vector[];
  sequences: string[];
  state: string;
  held_by_another: boolean;
  unsaved: boolean;
  scans_changed: boolean;
  marks: SentMarks;
}

export interface Summary {
  volumes_ml: Record<string, number>;
  /** The middle of its widest axial slice. */
  center: Vector | null;
  accepted?: boolean;
  model_version?: string | null;
  unmarked_lesions?: { center: Vector; volume_ml: number }[];
}

export interface Advice {
  id?: string;
  reason?: string;
  center?: Vector | null;
  worth_dense_label?: boolean;
}

const RETRY_MS = 2000;

export class Session {
  readonly space: Space;
  readonly history: History;
  label: { codes: Uint8Array<ArrayBuffer>; summary: Summary; of: Marks } | null = null;
  /** Why the label does not follow from the present marks. */
  problem = "";
  busy = false;
  onchange = () => {};
  #scans = new Map<string, Promise<ArrayBuffer>>();
  #working = Promise.resolve();
  #touched = false;

  private constructor(
    readonly about: Description,
    readonly advice: Advice,
  ) {
    this.space = new Space(about.shape, about.spacing);
    this.history = new History(`marks:${about.key}`, about.marks, about.unsaved);
  }

  /** Ready to be shown: its first scan has arrived. */
  static async open(id: string, advice: Advice = {}): Promise<Session> {
    const [about, first] = await Promise.all([
      json<Description>("GET", "/annotator/case", { image: id }),
      voxels("GET", "/annotator/scan", { image: id }),
    ]);
    const session = new Session(about, advice);
    session.#scans.set(about.sequences[0], Promise.resolve(first.content));
    return session;
  }

  /** With the key, the server refuses marks that were made on scans which have since changed. */
  get #query() {
    return { image: this.about.id, key: this.about.key };
  }

  get marks(): Marks {
    return this.history.marks;
  }

  scan(sequence: string): Promise<ArrayBuffer> {
    let scan = this.#scans.get(sequence);
    if (!scan) {
      scan = voxels("GET", "/annotator/scan", { ...this.#query, sequence }).then(({ content }) => content);
      this.#scans.set(sequence, scan);
      scan.catch(() => this.#scans.delete(sequence));
    }
    return scan;
  }

  async fetchAdvice(): Promise<void> {
    if (this.about.state === "accepted" || "center" in this.advice) return;
    Object.assign(this.advice, await json<Advice>("GET", "/annotator/advice", { image: this.about.id }));
    this.onchange();
  }

  /** From the server's world coordinates. */
  place(ras: Vector): Vector {
    return this.about.to_frame.map((row) => dot(row, [...ras, 1]));
  }

  change(edit: (history: History) => void): void {
    edit(this.history);
    this.#touched = true;
    this.refresh();
  }

  /** Bring the label up to date. Marks made meanwhile wait, and go in one request. */
  refresh(): void {
    if (!this.busy) this.#working = this.#segment();
    this.onchange();
  }

  async weakLabels(): Promise<Uint8Array> {
    return new Uint8Array((await voxels("POST", "/annotator/weak", this.#query, encode(this.marks))).content);
  }

  /** Save the marks, and with `accept` the label that is shown. Says whether retraining began. */
  async save(accept: boolean): Promise<boolean> {
    await this.#working;
    const { marks, label } = this;
    const form = new FormData();
    form.set("marks", new Blob([JSON.stringify(encode(marks))]));
    if (accept) {
      if (label?.of !== marks) throw new Error(this.problem || "There is no label to accept yet.");
      form.set("label", new Blob([label.codes]));
    }
    const reply = await json<{ state: string; retraining: boolean }>("PUT", "/annotator/work", this.#query, form);
    this.about.state = reply.state;
    this.about.scans_changed &&= !accept;
    // Marks that correct an accepted label are not done with until the result is accepted too.
    if (accept || reply.state !== "accepted") this.history.wasSaved(marks);
    this.#touched = false;
    this.onchange();
    return reply.retraining;
  }

  async #segment(): Promise<void> {
    this.busy = true;
    for (let asked: Marks | null = null; asked !== this.marks; ) {
      asked = this.marks;
      const query = { ...this.#query, edited: this.history.unsaved, touched: this.#touched };
      try {
        const reply = await voxels<Summary>("POST", "/annotator/label", query, encode(asked));
        this.label = { codes: new Uint8Array(reply.content), summary: reply.summary, of: asked };
        this.problem = "";
      } catch (error) {
        this.problem = wordsOf(error);
        if (error instanceof Offline) setTimeout(() => this.refresh(), RETRY_MS);
      }
      this.busy = asked !== this.marks;
      this.onchange();
    }
  }
}

/** The case that active learning hands out. It has no id if none is left for this user. */
export function nextCase(): Promise<Advice> {
  return json<Advice>("POST", "/annotator/next");
}
