/** What the mouse does on the slices. */

import { between, contains, resized, SMALLEST_MM, turned, type Ellipse } from "./ellipse.ts";
import type { Marks } from "./marks.ts";
import { drawOverlay, handlesOf, liesOn } from "./overlay.ts";
import { COLOURS } from "./regions.ts";
import type { Session } from "./session.ts";
import { add, length, subtract, type Axis, type Vector } from "./space.ts";
import type { View, Viewer } from "./viewer.ts";

export type Tool = "navigate" | "ellipse" | "brush" | "eraser" | "window";
/** Follows the pointer's pixel, and gives the marks as they would be if it were let go. */
type Drag = (pixel: Vector) => Marks | void;

const GRAB_PIXELS = 9;

export class Tools {
  tool: Tool = "ellipse";
  region = 2;
  radius = 1.5;
  selected: number | null = null;
  session: Session | null = null;
  onchange = () => {};
  #pointer: Vector | null = null;
  #drag: Drag | null = null;
  #preview: Marks | null = null;
  #scrolled = 0;

  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly viewer: Viewer,
  ) {
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = () => this.#release();
    canvas.onpointercancel = () => this.cancel();
    canvas.onpointerleave = () => {
      this.#pointer = null;
      this.draw();
    };
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.addEventListener("wheel", (event) => this.#scroll(event), { passive: false });
  }

  get dragging(): boolean {
    return this.#drag !== null;
  }

  /** The view that keys act on: the one under the pointer, or else the large one. */
  get axis(): Axis {
    return (this.#pointer && this.viewer.viewAt(this.#pointer))?.axis ?? this.viewer.order[0];
  }

  use(tool: Tool, region = this.region): void {
    [this.tool, this.region] = [tool, region];
    this.onchange();
  }

  cancel(): void {
    this.#drag = this.#preview = null;
    this.draw();
  }

  removeEllipse(number: number | null): void {
    const marks = this.session?.marks;
    if (number === null || !marks?.ellipses[number]) return;
    this.selected = null;
    const ellipses = marks.ellipses.toSpliced(number, 1);
    this.session?.change((history) => history.commit({ ...marks, ellipses, fromFinal: false }));
  }

  draw(): void {
    if (!this.session) return;
    const painting = this.tool === "brush" || this.tool === "eraser";
    const colour = this.tool === "brush" ? COLOURS[this.region] : "#fff";
    drawOverlay(this.canvas, this.viewer, {
      marks: this.#preview ?? this.session.marks,
      handles: this.tool === "ellipse",
      selected: this.selected,
      brush: painting && this.#pointer ? { at: this.#pointer, radius: this.radius, colour } : null,
    });
  }

  #press(event: PointerEvent): void {
    const pixel = [event.offsetX, event.offsetY];
    const view = this.viewer.viewAt(pixel);
    if (!view || !this.session || this.#drag) return;
    this.canvas.setPointerCapture(event.pointerId);
    const { marks } = this.session;
    if (event.button === 1 || event.altKey) this.#drag = this.#pan(view, pixel);
    else if (event.button === 2) this.#drag = this.#zoom(pixel);
    else if (this.tool === "navigate" || event.shiftKey) this.#drag = (to) => this.#point(view, to);
    else if (this.tool === "window") this.#drag = this.#window(pixel);
    else if (this.tool === "ellipse") this.#drag = this.#shape(view, pixel, marks);
    else this.#drag = this.#paint(view, pixel, marks);
    this.#move(event);
  }

  #move(event: PointerEvent): void {
    const pixel = (this.#pointer = [event.offsetX, event.offsetY]);
    const view = this.viewer.viewAt(pixel);
    if (this.#drag) this.#preview = this.#drag(pixel) ?? null;
    else if (view && event.shiftKey) this.#point(view, pixel);
    else if (view && this.session) {
      const grip = this.tool === "ellipse" ? this.#grip(view, pixel, this.session.marks) : null;
      this.canvas.style.cursor = grip ? (grip.handle < 0 ? "move" : "grab") : "crosshair";
    }
    this.draw();
  }

  #release(): void {
    const marks = this.#preview;
    this.#drag = this.#preview = null;
    if (marks) this.session?.change((history) => history.commit(marks));
  }

  #scroll(event: WheelEvent): void {
    event.preventDefault();
    if (this.#drag) return;
    if (event.ctrlKey || event.metaKey) return this.viewer.zoomBy(Math.exp(-Math.sign(event.deltaY) * 0.1));
    // A touchpad sends many small steps, and a wheel one large one.
    this.#scrolled += event.deltaMode ? 40 * event.deltaY : event.deltaY;
    if (Math.abs(this.#scrolled) < 30) return;
    this.viewer.step(this.axis, -Math.sign(this.#scrolled));
    this.#scrolled = 0;
  }

  #point(view: View, pixel: Vector): void {
    this.viewer.moveTo(this.viewer.space.voxel(view.position(pixel)));
  }

  #pan(view: View, start: Vector): Drag {
    const { focus } = this.viewer;
    return (pixel) => {
      this.viewer.focus = add(focus, subtract(view.position(start), view.position(pixel)));
      this.viewer.redraw();
    };
  }

  #zoom([, last]: Vector): Drag {
    return ([, y]) => {
      this.viewer.zoomBy(Math.exp((y - last) / 150));
      last = y;
    };
  }

  #window(start: Vector): Drag {
    const [low, high] = this.viewer.style.window;
    return (pixel) => {
      const [right, down] = subtract(pixel, start);
      const half = ((high - low) / 2) * Math.exp(right / 250);
      const level = (low + high) / 2 + ((high - low) * down) / 400;
      this.viewer.style.window = [level - half, level + half];
      this.viewer.redraw();
    };
  }

  #paint(view: View, start: Vector, marks: Marks): Drag {
    const strokes = new Map(marks.strokes);
    let [last, changed] = [view.position(start), false];
    return (pixel) => {
      const position = view.position(pixel);
      for (const voxel of this.viewer.space.swept(last, position, this.radius, view.axis)) {
        if (this.tool === "eraser") changed = strokes.delete(voxel) || changed;
        else changed = Boolean(strokes.set(voxel, this.region));
      }
      last = position;
      if (changed) return { ...marks, strokes };
    };
  }

  /** The ellipse under a pixel, and its handle there, or -1 for its inside. */
  #grip(view: View, pixel: Vector, { ellipses }: Marks): { number: number; handle: number } | null {
    const grips = ellipses.flatMap((ellipse, number) => {
      if (!liesOn(ellipse, view, this.viewer)) return [];
      const distances = handlesOf(ellipse, view).map((at) => length(subtract(at, pixel)));
      const nearest = Math.min(...distances);
      if (nearest < GRAB_PIXELS) return [{ number, handle: distances.indexOf(nearest) }];
      return contains(ellipse, view.position(pixel), view.axis) ? [{ number, handle: -1 }] : [];
    });
    return grips.findLast(({ handle }) => handle >= 0) ?? grips.at(-1) ?? null;
  }

  #shape(view: View, start: Vector, marks: Marks): Drag {
    const from = view.position(start);
    const grip = this.#grip(view, start, marks);
    this.selected = grip?.number ?? marks.ellipses.length;
    return (pixel) => {
      const to = view.position(pixel);
      if (length(subtract(pixel, start)) < 3) return;
      if (!grip) {
        const drawn = between(from, to, view.axis);
        if (drawn.semi_axes.some((half) => length(half) < SMALLEST_MM)) return;
        return { ...marks, ellipses: [...marks.ellipses, drawn] };
      }
      const old = marks.ellipses[grip.number];
      let changed: Ellipse = { ...old, center: add(old.center, subtract(to, from)) };
      if (grip.handle === 4) changed = turned(old, from, to, view.axis);
      else if (grip.handle >= 0) changed = resized(old, grip.handle, to);
      return { ...marks, ellipses: marks.ellipses.with(grip.number, changed), fromFinal: false };
    };
  }
}
