/** A curve over the course of a training run. */

import { h, svg } from "./dom.ts";

const [WIDTH, HEIGHT, LEFT, BOTTOM, PAD] = [480, 190, 38, 22, 12];

/** Each point is the share of the run that was done, and a value from 0. */
export function chart(title: string, points: number[][], colour: string, empty: string): HTMLElement {
  const top = Math.max(Math.ceil(4 * Math.max(...points.map(([, value]) => value), 0)) / 4, 0.25);
  const x = (done: number) => LEFT + done * (WIDTH - LEFT - PAD - 8);
  const y = (value: number) => PAD + (1 - value / top) * (HEIGHT - PAD - BOTTOM);
  const grid = [0, 0.5, 1].flatMap((share) => [
    svg("line", { x1: x(0), x2: x(1), y1: y(share * top), y2: y(share * top) }),
    svg("text", { x: LEFT - 8, y: y(share * top) + 4, "text-anchor": "end" }, (share * top).toFixed(2)),
    svg("text", { x: x(share), y: HEIGHT - 4, "text-anchor": "middle" }, `${100 * share}%`),
  ]);
  const pixels = points.map(([done, value]) => [x(done), y(value)]);
  const last = points.at(-1);
  return h(
    "figure",
    {},
    h("figcaption", {}, title, last && h("b", {}, last[1].toFixed(3))),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "chart", role: "img", "aria-label": title },
      ...grid,
      svg("polyline", { points: pixels.join(" "), stroke: colour }),
      ...(pixels.length < 20 ? pixels : []).map(([cx, cy]) => svg("circle", { cx, cy, r: 3, fill: colour })),
      !last && svg("text", { x: x(0.5), y: y(top * 0.7), "text-anchor": "middle" }, empty),
    ),
  );
}
