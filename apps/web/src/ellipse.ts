/** An ellipse, and the ways in which a drag changes it. */

import { add, dot, inPlane, length, scale, subtract, type Axis, type Vector } from "./space.ts";

export interface Ellipse {
  center: Vector;
  semi_axes: Vector[];
}

export const SMALLEST_MM = 1;

/** The one that fills the box between two corners. */
export function between(first: Vector, second: Vector, axis: Axis): Ellipse {
  const half = scale(subtract(second, first), 0.5);
  return {
    center: add(first, half),
    semi_axes: inPlane(axis).map((along) => half.map((mm, n) => (n === along ? Math.abs(mm) : 0))),
  };
}

/** The view whose slices it is nearest to being parallel with. */
export function axisOf({ semi_axes: [a, b] }: Ellipse): Axis {
  const areas = [0, 1, 2].map(inPlane).map(([u, v]) => Math.abs(a[u] * b[v] - a[v] * b[u]));
  return areas.indexOf(Math.max(...areas));
}

export function outline({ center, semi_axes: [a, b] }: Ellipse): Vector[] {
  return Array.from({ length: 96 }, (_, step) => {
    const angle = (step * Math.PI) / 48;
    return add(add(center, a, Math.cos(angle)), b, Math.sin(angle));
  });
}

export function contains({ center, semi_axes: [a, b] }: Ellipse, point: Vector, axis: Axis) {
  const [u, v] = inPlane(axis);
  const cross = (p: Vector, q: Vector) => p[u] * q[v] - p[v] * q[u];
  const offset = subtract(point, center);
  return Math.hypot(cross(offset, b), cross(a, offset)) <= Math.abs(cross(a, b));
}

/** The ends of its axes: the first's two, then the second's. */
export function ends({ center, semi_axes }: Ellipse): Vector[] {
  return semi_axes.flatMap((half) => [add(center, half), subtract(center, half)]);
}

/** One of its `ends` is pulled to a point, and the opposite one stays. */
export function resized(ellipse: Ellipse, end: number, point: Vector): Ellipse {
  const fixed = ends(ellipse)[end ^ 1];
  const outward = subtract(ellipse.center, fixed);
  const unit = scale(outward, 1 / length(outward));
  const radius = Math.max(dot(subtract(point, fixed), unit) / 2, SMALLEST_MM);
  return {
    center: add(fixed, unit, radius),
    semi_axes: ellipse.semi_axes.with(end >> 1, scale(unit, end % 2 ? -radius : radius)),
  };
}

/** Turned about its centre, by as much as the pointer has gone round it. */
export function turned(ellipse: Ellipse, from: Vector, to: Vector, axis: Axis): Ellipse {
  const [u, v] = inPlane(axis);
  const bearing = (p: Vector) => Math.atan2(p[v] - ellipse.center[v], p[u] - ellipse.center[u]);
  const angle = bearing(to) - bearing(from);
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const turn = (p: Vector) => p.with(u, cos * p[u] - sin * p[v]).with(v, sin * p[u] + cos * p[v]);
  return { center: ellipse.center, semi_axes: ellipse.semi_axes.map(turn) };
}
