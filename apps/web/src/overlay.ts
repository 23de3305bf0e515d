/** The marks, their handles and the crosshair, drawn over the slices. */

import { axisOf, ends, outline, type Ellipse } from "./ellipse.ts";
import type { Marks } from "./marks.ts";
import { COLOURS } from "./regions.ts";
import { add, inPlane, length, subtract, type Vector } from "./space.ts";
import type { View, Viewer } from "./viewer.ts";

const ELLIPSE = "#5ac8fa";
/** Left, right, top and bottom, as radiologists view each plane. */
const LETTERS = ["APSI", "RLSI", "RLAP"];

export interface Scene {
  marks: Marks;
  /** Whether ellipses can be changed just now. */
  handles: boolean;
  selected: number | null;
  brush: { at: Vector; radius: number; colour: string } | null;
}

export function liesOn(ellipse: Ellipse, view: View, viewer: Viewer): boolean {
  const { axis } = view;
  return axisOf(ellipse) === axis && viewer.space.voxel(ellipse.center)[axis] === viewer.cursor[axis];
}

/** Pixels: the four that resize an ellipse, then the one that turns it. */
export function handlesOf(ellipse: Ellipse, view: View): Vector[] {
  const pixels = ends(ellipse).map((end) => view.pixel(end));
  const outward = subtract(pixels[2], view.pixel(ellipse.center));
  return [...pixels, add(pixels[2], outward, 22 / length(outward))];
}

export function drawOverlay(canvas: HTMLCanvasElement, viewer: Viewer, scene: Scene): void {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d")!;
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const view of viewer.views) {
    const [left, top, width, height] = view.box;
    drawLetters(pen, view);
    pen.save();
    pen.rect(left - 16, top - 16, width + 32, height + 32);
    pen.clip();
    drawCrosshair(pen, view, view.pixel(viewer.space.position(viewer.cursor)));
    drawStrokes(pen, view, viewer, scene.marks);
    scene.marks.ellipses.forEach((ellipse, number) => {
      const here = liesOn(ellipse, view, viewer);
      drawEllipse(pen, view, ellipse, here);
      if (here && scene.handles) drawHandles(pen, handlesOf(ellipse, view), number === scene.selected);
    });
    pen.restore();
  }
  const under = scene.brush && viewer.viewAt(scene.brush.at);
  if (scene.brush && under) {
    pen.strokeStyle = scene.brush.colour;
    circle(pen, scene.brush.at, scene.brush.radius * under.pixelsPerMm);
    pen.stroke();
  }
}

type Pen = CanvasRenderingContext2D;

function drawLetters(pen: Pen, { axis, box: [left, top, width, height] }: View): void {
  Object.assign(pen, { font: "600 12px system-ui", textAlign: "center", textBaseline: "middle", fillStyle: "#8fa3b8" });
  const [x, y] = [left + width / 2, top + height / 2];
  const places = [[left - 8, y], [left + width + 8, y], [x, top - 6], [x, top + height + 8]];
  places.forEach((place, n) => pen.fillText(LETTERS[axis][n], place[0], place[1]));
}

function drawCrosshair(pen: Pen, { box: [left, top, width, height] }: View, [x, y]: Vector): void {
  const gap = 24;
  pen.strokeStyle = "#5ac8fa38";
  line(pen, [[left, y], [x - gap, y]]);
  line(pen, [[x + gap, y], [left + width, y]]);
  line(pen, [[x, top], [x, y - gap]]);
  line(pen, [[x, y + gap], [x, top + height]]);
}

function drawStrokes(pen: Pen, view: View, viewer: Viewer, marks: Marks): void {
  const { space, cursor } = viewer;
  const [width, height] = inPlane(view.axis).map((n) => space.spacing[n] * view.pixelsPerMm + 0.6);
  for (const [index, region] of marks.strokes) {
    const voxel = space.unflatten(index);
    if (voxel[view.axis] !== cursor[view.axis]) continue;
    const [x, y] = view.pixel(space.position(voxel));
    pen.fillStyle = COLOURS[region];
    pen.fillRect(x - width / 2, y - height / 2, width, height);
  }
}

/** One that is on another slice is shown faintly, so that it can be found. */
function drawEllipse(pen: Pen, view: View, ellipse: Ellipse, here: boolean): void {
  const pixels = outline(ellipse).map((point) => view.pixel(point));
  pen.save();
  Object.assign(pen, { strokeStyle: ELLIPSE, lineWidth: here ? 2 : 1, globalAlpha: here ? 1 : 0.55 });
  pen.setLineDash(here ? [] : [3, 5]);
  line(pen, [...pixels, pixels[0]]);
  pen.restore();
}

function drawHandles(pen: Pen, pixels: Vector[], selected: boolean): void {
  Object.assign(pen, { strokeStyle: ELLIPSE, lineWidth: 1.5 });
  line(pen, [pixels[2], pixels[4]]);
  pixels.forEach((pixel, n) => {
    pen.fillStyle = n === 4 ? ELLIPSE : selected ? "#fff" : "#0b1118";
    circle(pen, pixel, 4.5);
    pen.fill();
    pen.stroke();
  });
}

function line(pen: Pen, pixels: Vector[]): void {
  pen.beginPath();
  for (const [x, y] of pixels) pen.lineTo(x, y);
  pen.stroke();
}

function circle(pen: Pen, [x, y]: Vector, radius: number): void {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}
