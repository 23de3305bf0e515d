/** Three linked slices, drawn by NiiVue, and where on the screen each millimetre lies. */

import { Niivue, SLICE_TYPE } from "@niivue/niivue";

import { Layers, type Style } from "./layers.ts";
import { clamp, inPlane, scale, Space, type Axis, type Vector } from "./space.ts";

const SLICE_TYPES = [SLICE_TYPE.SAGITTAL, SLICE_TYPE.CORONAL, SLICE_TYPE.AXIAL];
/** Left, top, width and height, as shares of the stage: the large pane, then the small ones. */
export const PANES = [
  [0, 0, 0.63, 1],
  [0.63, 0, 0.37, 0.5],
  [0.63, 0.5, 0.37, 0.5],
];
const MARGINS = { side: 18, top: 46, bottom: 44 };

/** A slice on the screen. `box` is its left, top, width and height, in CSS pixels. */
export class View {
  constructor(
    readonly axis: Axis,
    readonly box: number[],
    private readonly corner: Vector,
    private readonly extent: Vector,
    private readonly depth: number,
  ) {}

  get pixelsPerMm(): number {
    return this.box[3] / Math.abs(this.extent[1]);
  }

  position([x, y]: Vector): Vector {
    const [left, top, width, height] = this.box;
    const across = this.corner[0] + ((x - left) / width) * this.extent[0];
    const up = this.corner[1] + (1 - (y - top) / height) * this.extent[1];
    return [across, up].toSpliced(this.axis, 0, this.depth);
  }

  pixel(position: Vector): Vector {
    const [left, top, width, height] = this.box;
    const [across, up] = inPlane(this.axis).map((n) => position[n]);
    return [
      left + ((across - this.corner[0]) / this.extent[0]) * width,
      top + (1 - (up - this.corner[1]) / this.extent[1]) * height,
    ];
  }
}

export class Viewer {
  space = new Space([1, 1, 1], [1, 1, 1]);
  /** The voxel that the three slices share. */
  cursor: Vector = [0, 0, 0];
  /** The axis of each pane. */
  order: Axis[] = [2, 1, 0];
  zoom = 1;
  /** The position in the middle of every view. */
  focus: Vector = [0, 0, 0];
  style: Style = { window: [0, 1], opacity: 0.55, outline: false, visible: true };
  ondraw = () => {};
  #ready: Promise<void> | null = null;
  #niivue = new Niivue({
    interactive: false,
    isRadiologicalConvention: true,
    sagittalNoseLeft: true,
    isOrientationTextVisible: false,
    crosshairWidth: 0,
    loadingText: "",
    logLevel: "error",
  });
  #layers: Layers | null = null;
  #codes: Uint8Array | null = null;
  #pending = false;
  /** What the next frame shows for the first time, for the browser's performance timeline. */
  #news = new Set<string>();

  constructor(private readonly canvas: HTMLCanvasElement) {
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  /** Compiling NiiVue's shaders blocks the page, so this is best done while a scan is on its way. */
  start(): Promise<void> {
    this.#niivue.meshShaders = [];
    return (this.#ready ??= this.#niivue.attachToCanvas(this.canvas, false).then(
      () => void (this.#layers = new Layers(this.#niivue)),
      (cause: unknown) => Promise.reject(new Error("This browser cannot show scans: it needs WebGL 2.", { cause })),
    ));
  }

  get views(): View[] {
    const ratio = this.canvas.width / this.canvas.clientWidth;
    const position = this.space.position(this.cursor);
    return this.#niivue.screenSlices.map((slice) => {
      const axis = SLICE_TYPES.indexOf(slice.axCorSag);
      const box = scale(slice.leftTopWidthHeight, 1 / ratio);
      return new View(axis, box, slice.leftTopMM, slice.fovMM, position[axis]);
    });
  }

  /** The view whose pane holds a pixel. */
  viewAt([x, y]: Vector): View | undefined {
    const [u, v] = [x / this.canvas.clientWidth, y / this.canvas.clientHeight];
    return this.views[PANES.findLastIndex(([left, top]) => u >= left && v >= top)];
  }

  /** Begin a case, with the whole head in view. Its label is yet to come. */
  async open(space: Space, scan: ArrayBuffer): Promise<void> {
    await this.start();
    const extent = await Layers.placeholder(space);
    this.#niivue.volumes = [extent];
    this.#niivue.back = extent;
    // All that slices need of `updateGLVolume`, whose 3D shaders take a second to start with no GPU.
    Object.assign(extent, { dims: extent.dimsRAS, pixDims: extent.pixDimsRAS });
    const size = space.shape.map((count, n) => count * space.spacing[n]);
    const bounds = { fieldOfViewDeObliqueMM: size, extentsMin: scale(size, -0.5), extentsMax: scale(size, 0.5) };
    this.#niivue.volumeObject3D = bounds as Niivue["volumeObject3D"];
    [this.space, this.cursor, this.zoom, this.focus] = [space, space.voxel([0, 0, 0]), 1, [0, 0, 0]];
    this.#codes = null;
    this.#layers?.setLabel(null);
    this.setScan(scan);
  }

  setScan(scan: ArrayBuffer): void {
    this.#layers?.setScan(scan, this.space.shape);
    this.#news.add("scan");
    this.redraw();
  }

  setLabel(codes: Uint8Array | null): void {
    if (codes === this.#codes) return;
    this.#codes = codes;
    this.#layers?.setLabel(codes);
    this.#news.add("label");
    this.redraw();
  }

  moveTo(voxel: Vector): void {
    this.cursor = voxel.map((index, n) => clamp(index, 0, this.space.shape[n] - 1));
    this.redraw();
  }

  step(axis: Axis, slices: number): void {
    this.moveTo(this.cursor.with(axis, this.cursor[axis] + slices));
  }

  /** Zooming in closes on the cursor, and zooming out returns to the whole head. */
  zoomBy(factor: number): void {
    const zoom = clamp(this.zoom * factor, 1, 12);
    const cursor = this.space.position(this.cursor);
    this.focus =
      zoom > this.zoom
        ? this.focus.map((mm, n) => cursor[n] + (mm - cursor[n]) * (this.zoom / zoom) ** 2)
        : scale(this.focus, (zoom - 1) / (this.zoom - 1 || 1));
    this.zoom = zoom;
    this.redraw();
  }

  /** At most once a frame, however often it is asked for. */
  redraw(): void {
    if (this.#pending) return;
    this.#pending = true;
    requestAnimationFrame(() => {
      this.#pending = false;
      if (!this.#niivue.volumes.length || !this.canvas.clientWidth) return;
      this.#arrange();
      this.#layers?.restyle(this.style);
      this.#niivue.drawScene();
      this.ondraw();
      if (!this.views.length) return;
      for (const name of this.#news) requestAnimationFrame(() => performance.mark(name));
      this.#news.clear();
    });
  }

  #arrange(): void {
    const niivue = this.#niivue;
    const side = MARGINS.side / this.canvas.clientWidth;
    const [top, bottom] = scale([MARGINS.top, MARGINS.bottom], 1 / this.canvas.clientHeight);
    niivue.customLayout = PANES.map(([x, y, width, height], n) => ({
      sliceType: SLICE_TYPES[this.order[n]],
      position: [x + side, y + top, width - 2 * side, height - top - bottom],
    }));
    niivue.scene.crosshairPos = Float32Array.from(this.cursor, (i, n) => (i + 0.5) / this.space.shape[n]);
    niivue.scene.pan2Dxyzmm = Float32Array.of(...scale(this.focus, -this.zoom), this.zoom);
  }
}
