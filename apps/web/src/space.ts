/** A scan's voxels, in millimetres from its middle. The axes run right, anterior and superior. */

export type Vector = number[];
/** The axis across a view: 0 is sagittal, 1 coronal and 2 axial. */
export type Axis = number;

export const VIEW_NAMES = ["Sagittal", "Coronal", "Axial"];

export const add = (a: Vector, b: Vector, times = 1) => a.map((value, n) => value + times * b[n]);
export const subtract = (a: Vector, b: Vector) => add(a, b, -1);
export const scale = (a: Vector, times: number) => a.map((value) => value * times);
export const dot = (a: Vector, b: Vector) => a.reduce((sum, value, n) => sum + value * b[n], 0);
export const length = (a: Vector) => Math.hypot(...a);
export const clamp = (value: number, low: number, high: number) => Math.min(Math.max(value, low), high);

/** The axes that run across the screen and up it. */
export function inPlane(axis: Axis): number[] {
  return [0, 1, 2].filter((other) => other !== axis);
}

export class Space {
  constructor(
    readonly shape: number[],
    readonly spacing: Vector,
  ) {}

  position(voxel: Vector): Vector {
    return voxel.map((index, n) => (index - (this.shape[n] - 1) / 2) * this.spacing[n]);
  }

  /** The nearest voxel, which may lie outside the scan. */
  voxel(position: Vector): Vector {
    return position.map((mm, n) => Math.round(mm / this.spacing[n] + (this.shape[n] - 1) / 2));
  }

  holds(voxel: Vector): boolean {
    return voxel.every((index, n) => index >= 0 && index < this.shape[n]);
  }

  flatten([i, j, k]: Vector): number {
    return i + this.shape[0] * (j + this.shape[1] * k);
  }

  unflatten(index: number): Vector {
    const [width, height] = this.shape;
    return [index % width, Math.floor(index / width) % height, Math.floor(index / width / height)];
  }

  /** The voxels of one slice that a round brush covers on its way between two positions. */
  swept(from: Vector, to: Vector, radius: number, axis: Axis): number[] {
    const [u, v] = inPlane(axis);
    const path = subtract(to, from);
    const low = this.voxel(from.map((mm, n) => Math.min(mm, to[n]) - radius));
    const high = this.voxel(from.map((mm, n) => Math.max(mm, to[n]) + radius));
    const covered: number[] = [];
    const voxel = this.voxel(from);
    // A brush finer than the voxels still leaves an unbroken line.
    const reach = (n: number) => Math.max(radius, 0.72 * this.spacing[n]);
    for (voxel[u] = low[u] - 1; voxel[u] <= high[u] + 1; voxel[u]++) {
      for (voxel[v] = low[v] - 1; voxel[v] <= high[v] + 1; voxel[v]++) {
        const offset = subtract(this.position(voxel), from);
        const away = add(offset, path, -clamp(dot(offset, path) / (dot(path, path) || 1), 0, 1));
        if (Math.hypot(away[u] / reach(u), away[v] / reach(v)) <= 1 && this.holds(voxel)) {
          covered.push(this.flatten(voxel));
        }
      }
    }
    return covered;
  }
}
