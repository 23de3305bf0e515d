/** The row of tools above the slices, and each view's caption and slider. */

import type { Annotator } from "./annotator.ts";
import { resizeBrush } from "./commands.ts";
import { byId, fill, h, svg, swatch, type Child } from "./dom.ts";
import { BRUSHES, SEQUENCES } from "./regions.ts";
import { VIEW_NAMES } from "./space.ts";
import type { Tool } from "./tools.ts";
import { PANES } from "./viewer.ts";

const ICONS = {
  navigate: "M12 3v6m0 6v6M3 12h6m6 0h6",
  window: "M12 4a8 8 0 1 0 0 16a8 8 0 1 0 0-16v16M12 8h6M12 12h8M12 16h6",
  ellipse: "M3.61 16.46a9.5 6 -28 0 0 16.78-8.92a9.5 6 -28 0 0-16.78 8.92",
  eraser: "M9 19l-5-5 9-9 7 7-7 7zM8 10l7 7M13 19h7",
  undo: "M8 5L4 9l4 4M4 9h10a5 5 0 0 1 0 10h-4",
  redo: "M16 5l4 4-4 4M20 9H10a5 5 0 0 0 0 10h4",
  enlarge: "M14 4h6v6M20 4l-7 7M10 20H4v-6M4 20l7-7",
};

function icon(name: keyof typeof ICONS): Element {
  return svg("svg", { viewBox: "0 0 24 24", class: "icon" }, svg("path", { d: ICONS[name] }));
}

/** Builds them once, and returns what brings them up to date. */
export function buildToolbar(app: Annotator): () => void {
  const { tools } = app;
  const updates: (() => void)[] = [];
  const button = (label: string, key: string, onclick: () => void, state: () => Partial<HTMLButtonElement>, ...content: Child[]) => {
    const made = h("button", { ariaLabel: label, title: `${label} (${key})`, onclick }, ...content);
    updates.push(() => Object.assign(made, state()));
    return made;
  };
  const tool = (name: Exclude<Tool, "brush">, label: string, key: string, caption?: string) =>
    button(label, key, () => tools.use(name), () => ({ ariaPressed: `${tools.tool === name}` }), icon(name), caption);
  const step = (name: "undo" | "redo", label: string, key: string, possible: "canUndo" | "canRedo") =>
    button(label, key, () => app.session?.change((history) => history[name]()), () => ({ disabled: !app.session?.history[possible] }), icon(name));
  const group = (...children: Child[]) => h("div", { className: "group" }, ...children);

  const size = h("input", { type: "range", min: "0.5", max: "10", step: "0.5", ariaLabel: "Brush size" });
  size.oninput = () => resizeBrush(app, size.valueAsNumber);
  updates.push(() => Object.assign(size, { value: tools.radius, title: `Brush: ${2 * tools.radius} mm (+ and -)` }));
  const brushes = BRUSHES.map(({ code, name, short, colour }, n) =>
    button(`Paint ${name.toLowerCase()}`, `${n + 1}`, () => tools.use("brush", code), () => ({ ariaPressed: `${tools.tool === "brush" && tools.region === code}` }), swatch(colour), short),
  );
  fill(
    byId("toolbar"),
    group(tool("navigate", "Move the crosshair", "V"), tool("window", "Window and level", "L")),
    group(tool("ellipse", "Ellipse", "E", "Ellipse")),
    group(...brushes, tool("eraser", "Erase strokes", "X"), size),
    group(step("undo", "Undo", "Ctrl+Z", "canUndo"), step("redo", "Redo", "Ctrl+Y", "canRedo")),
  );

  const sequences = Object.entries(SEQUENCES).map(([key, name]) =>
    button(name, "Space", () => app.showSequence(key), () => ({ ariaPressed: `${app.sequence === key}`, disabled: !app.session?.about.sequences.includes(key) }), name),
  );
  const panes = PANES.map((_, number) => buildPane(app, number, number ? null : group(...sequences)));
  fill(byId("views"), ...panes.map(({ element }) => element));
  return () => [...updates, ...panes.map(({ update }) => update)].forEach((update) => update());
}

function buildPane({ viewer }: Annotator, number: number, extra: Child) {
  const caption = h("span");
  const slider = h("input", { type: "range", min: "0" });
  slider.oninput = () => viewer.moveTo(viewer.cursor.with(viewer.order[number], slider.valueAsNumber));
  const swap = () => {
    viewer.order = viewer.order.with(0, viewer.order[number]).with(number, viewer.order[0]);
    viewer.redraw();
  };
  const enlarge = h("button", { title: "Make this view the large one", ariaLabel: "Enlarge", onclick: swap }, icon("enlarge"));
  const element = h("div", { className: "pane" }, h("div", {}, caption, extra ?? enlarge), slider);
  const [left, top, width, height] = PANES[number].map((share) => `${100 * share}%`);
  Object.assign(element.style, { left, top, width, height });

  const update = () => {
    const axis = viewer.order[number];
    const [index, count] = [viewer.cursor[axis], viewer.space.shape[axis]];
    fill(caption, h("b", {}, VIEW_NAMES[axis]), count > 1 && ` ${index + 1} / ${count}`);
    Object.assign(slider, { max: count - 1, value: index, ariaLabel: `${VIEW_NAMES[axis]} slice` });
    element.dataset.view = VIEW_NAMES[axis];
  };
  return { element, update };
}
