/** Every key, for the keyboard and for the help. Most are those of 3D Slicer or ITK-SNAP. */

import type { Annotator } from "./annotator.ts";
import { byId, fill, h } from "./dom.ts";
import { BRUSHES } from "./regions.ts";
import { clamp } from "./space.ts";

type Command = [keys: string[], meaning: string, run?: () => void];

export function resizeBrush({ tools }: Annotator, radius: number): void {
  tools.radius = clamp(radius, 0.5, 10);
  tools.onchange();
}

function commandsOf(app: Annotator): Record<string, Command[]> {
  const { tools, viewer } = app;
  const fade = (by: number) => app.restyle({ opacity: clamp(viewer.style.opacity + by, 0.05, 1) });
  return {
    Marking: [
      [["E"], "Ellipse: drag, then move it, or pull a handle to resize or turn it", () => tools.use("ellipse")],
      ...BRUSHES.map(({ code, name }, n): Command => [
        n === 3 ? ["4", "0"] : [`${n + 1}`],
        `Brush: ${name.toLowerCase()}`,
        () => tools.use("brush", code),
      ]),
      [["X"], "Eraser, for strokes", () => tools.use("eraser")],
      [["+", "="], "Larger brush", () => resizeBrush(app, tools.radius + 0.5)],
      [["-"], "Smaller brush", () => resizeBrush(app, tools.radius - 0.5)],
      [["Delete", "Backspace"], "Remove the selected ellipse", () => tools.removeEllipse(tools.selected)],
      [["Ctrl+Z", "Z"], "Undo", () => app.session?.change((history) => history.undo())],
      [["Ctrl+Y", "Y"], "Redo", () => app.session?.change((history) => history.redo())],
    ],
    Viewing: [
      [["Space", "]"], "Next sequence", () => app.cycleSequence(1)],
      [["["], "Previous sequence", () => app.cycleSequence(-1)],
      [["Wheel"], "Change slice"],
      [["F", "↑", "→"], "Next slice", () => viewer.step(tools.axis, 1)],
      [["B", "↓", "←"], "Previous slice", () => viewer.step(tools.axis, -1)],
      [["Shift+move"], "Bring the other views to the pointer"],
      [["V", "Esc"], "The same, by clicking", () => tools.use("navigate")],
      [["Right drag", "Ctrl+wheel"], "Zoom"],
      [["Middle drag", "Alt+drag"], "Pan"],
      [["L"], "Window and level, by dragging", () => tools.use("window")],
      [["R"], "Reset zoom and window", () => app.resetView()],
    ],
    "The label": [
      [["S", "G"], "Show or hide it", () => app.restyle({ visible: !viewer.style.visible })],
      [["O"], "Fill or outline", () => app.restyle({ outline: !viewer.style.outline })],
      [["A"], "Fainter", () => fade(-0.1)],
      [["D"], "Stronger", () => fade(0.1)],
      [["W"], "What the ellipses teach: weak labels", () => app.toggleWeak()],
    ],
    Cases: [
      [["M", "Ctrl+S"], "Save the marks, for training", () => app.save()],
      [["Enter"], "Accept the label and go on", () => app.accept()],
      [["N"], "Next case", () => app.next()],
      [["?"], "This help", () => byId<HTMLDialogElement>("help").showModal()],
    ],
  };
}

const KEY_NAMES: Record<string, string> = {
  " ": "Space", Escape: "Esc", ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→",
};

function nameOf({ key, ctrlKey, metaKey, shiftKey }: KeyboardEvent): string {
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  if (!ctrlKey && !metaKey) return name;
  return shiftKey && name === "Z" ? "Ctrl+Y" : `Ctrl+${name}`;
}

export function bindKeys(app: Annotator): void {
  const groups = commandsOf(app);
  const help = byId<HTMLDialogElement>("help");
  addEventListener("keydown", (event) => {
    const [name, target] = [nameOf(event), event.target as HTMLElement];
    const typing = target.matches("input:not([type=range], [type=checkbox]), select");
    const pressing = target.matches("button, a") && ["Enter", "Space"].includes(name);
    if (typing || pressing || help.open || byId("annotate").hidden) return;
    if (app.tools.dragging) return name === "Esc" ? app.tools.cancel() : undefined;
    const run = Object.values(groups).flat().find(([keys]) => keys.includes(name))?.[2];
    if (!run) return;
    event.preventDefault();
    if (!event.repeat || !["Enter", "N", "M"].includes(name)) run();
  });
  // After a click, Enter and Space must mean what the help says, not press that button again.
  addEventListener("click", (event) => {
    if (event.detail && document.activeElement?.matches("button")) (document.activeElement as HTMLElement).blur();
  });

  const sections = Object.entries(groups).map(([title, commands]) => {
    const rows = commands.flatMap(([keys, meaning]) => [
      h("dt", {}, ...keys.map((key) => h("kbd", {}, key))),
      h("dd", {}, meaning),
    ]);
    return h("section", {}, h("h3", {}, title), h("dl", {}, ...rows));
  });
  fill(
    help,
    h("header", {}, h("h2", {}, "Keys"), h("button", { onclick: () => help.close() }, "Close")),
    h("p", {}, "Drag an ellipse round the lesion, edema included. Paint where the label is wrong. Press Enter."),
    h("div", { className: "columns" }, ...sections),
    h("p", { className: "quiet" }, "To work in 3D Slicer, ", h("a", { href: "/page/Gliomark.zip" }, "download the module"), `, or point the MONAI Label plugin at ${location.origin}.`),
  );
  byId("show-help").onclick = () => help.showModal();
}
