/** A case's marks, with undo, kept in the browser until they are saved. */

import type { Ellipse } from "./ellipse.ts";

export interface Marks {
  readonly ellipses: readonly Ellipse[];
  /** The region of each painted voxel. */
  readonly strokes: ReadonlyMap<number, number>;
  /** Whether they correct the accepted label, rather than make a new one. */
  readonly fromFinal: boolean;
}

export interface SentMarks {
  ellipses: readonly Ellipse[];
  strokes: Record<string, number[]>;
  from_final: boolean;
}

export function encode({ ellipses, strokes, fromFinal }: Marks): SentMarks {
  const byRegion: SentMarks["strokes"] = {};
  for (const [voxel, region] of strokes) (byRegion[region] ??= []).push(voxel);
  return { ellipses, strokes: byRegion, from_final: fromFinal };
}

function decode({ ellipses, strokes, from_final }: SentMarks): Marks {
  const pairs = Object.entries(strokes).flatMap(([region, voxels]) =>
    voxels.map((voxel) => [voxel, Number(region)] as const),
  );
  return { ellipses, strokes: new Map(pairs), fromFinal: from_final };
}

const UNDO_STEPS = 200;

export class History {
  marks: Marks;
  #saved: Marks | null;
  #past: Marks[] = [];
  #future: Marks[] = [];

  /** Marks that this browser holds are newer than any that reached the server. */
  constructor(
    private readonly key: string,
    fromServer: SentMarks,
    isDraft: boolean,
  ) {
    const kept = localStorage.getItem(key);
    this.marks = decode(kept ? (JSON.parse(kept) as SentMarks) : fromServer);
    this.#saved = kept || isDraft ? null : this.marks;
  }

  get unsaved(): boolean {
    return this.marks !== this.#saved;
  }

  get canUndo(): boolean {
    return this.#past.length > 0;
  }

  get canRedo(): boolean {
    return this.#future.length > 0;
  }

  commit(marks: Marks): void {
    this.#past = [...this.#past.slice(-UNDO_STEPS), this.marks];
    this.#future = [];
    this.#become(marks);
  }

  undo(): void {
    this.#move(this.#past, this.#future);
  }

  redo(): void {
    this.#move(this.#future, this.#past);
  }

  wasSaved(marks: Marks): void {
    this.#saved = marks;
    this.#become(this.marks);
  }

  #move(from: Marks[], to: Marks[]): void {
    const marks = from.pop();
    if (!marks) return;
    to.push(this.marks);
    this.#become(marks);
  }

  #become(marks: Marks): void {
    this.marks = marks;
    localStorage.removeItem(this.key);
    if (!this.unsaved) return;
    try {
      localStorage.setItem(this.key, JSON.stringify(encode(marks)));
    } catch (error) {
      // The browser's storage is full. The server still gets the marks, as a draft.
      console.warn(error);
    }
  }
}
