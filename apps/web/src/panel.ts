/** Beside the slices: the case, its volumes, how the label is shown, and the marks. */

import type { Annotator } from "./annotator.ts";
import { byId, field, fill, h, swatch } from "./dom.ts";
import { axisOf } from "./ellipse.ts";
import { BACKGROUND, COLOURS, REGIONS } from "./regions.ts";
import type { Session } from "./session.ts";
import { length, VIEW_NAMES } from "./space.ts";
import { badge } from "./worklist.ts";

/** Builds it once, and returns what brings it up to date. */
export function buildPanel(app: Annotator): () => void {
  const toggle = (caption: string, key: string, onchange: (checked: boolean) => void) => {
    const box = h("input", { type: "checkbox", onchange: () => onchange(box.checked) });
    return { box, row: h("label", { className: "toggle" }, box, caption, h("kbd", {}, key)) };
  };
  const visible = toggle("Show", "S", (visible) => app.restyle({ visible }));
  const outline = toggle("Outline only", "O", (outline) => app.restyle({ outline }));
  const weak = toggle("Weak labels", "W", () => app.toggleWeak());
  const opacity = h("input", { type: "range", min: "0.05", max: "1", step: "0.05" });
  opacity.oninput = () => app.restyle({ opacity: opacity.valueAsNumber });
  fill(byId("display"), visible.row, outline.row, weak.row, field("Opacity", opacity));
  byId("save").onclick = () => app.save();
  byId("accept").onclick = () => app.accept();
  byId("next").onclick = () => app.next();

  return () => {
    const { session, viewer } = app;
    [visible.box.checked, outline.box.checked] = [viewer.style.visible, viewer.style.outline];
    [weak.box.checked, opacity.valueAsNumber] = [app.showsWeak, viewer.style.opacity];
    for (const id of ["save", "accept"]) byId<HTMLButtonElement>(id).disabled = !session;
    byId("stage").ariaBusy = `${app.waiting || Boolean(session?.busy)}`;
    if (!session) return;
    showCase(app, session);
    showVolumes(app, session);
    showMarks(app, session);
    fill(byId("hint"), ...hint(app, session));
  };
}

function showCase(app: Annotator, session: Session): void {
  const { about, advice, history } = session;
  const center = advice.center && session.place(advice.center);
  fill(byId("case-name"), about.id);
  fill(
    byId("case-state"),
    badge(about.state === "new" && history.unsaved ? "draft" : about.state),
    history.unsaved && h("span", { className: "quiet" }, " Not saved yet"),
  );
  fill(
    byId("advice"),
    about.held_by_another && h("p", { className: "warning" }, "Another annotator is working on this case."),
    about.scans_changed &&
      h("p", { className: "warning" }, "The scans have changed since this case was saved. Mark it again."),
    advice.reason && h("p", {}, h("b", {}, "Why this case. "), advice.reason),
    center && h("p", {}, "Best marked on ", link(`axial slice ${session.space.voxel(center)[2] + 1}`, () => app.goTo(center)), "."),
    advice.worth_dense_label && h("p", {}, "Worth a full label: the model is unsure of its tissues."),
  );
}

function showVolumes(app: Annotator, session: Session): void {
  const summary = session.label?.summary;
  const row = (name: string, ml: number, colour?: string) =>
    h("tr", {}, h("th", {}, colour && swatch(colour), name), h("td", {}, `${ml.toFixed(1)} ml`));
  const volumes = summary?.volumes_ml ?? {};
  const regions = REGIONS.filter(({ key }) => key in volumes);
  const total = Object.values(volumes).reduce((sum, ml) => sum + ml, 0);
  fill(
    byId("volumes"),
    ...regions.map(({ key, name, colour }) => row(name, volumes[key], colour)),
    regions.length > 1 && row("Total", total),
  );
  byId("volumes").classList.toggle("stale", session.label?.of !== session.marks);
  fill(byId("source"), source(session));
  fill(
    byId("findings"),
    ...(summary?.unmarked_lesions ?? []).map(({ center, volume_ml }) =>
      h("p", { className: "warning" }, `${volume_ml} ml elsewhere looks alike and is not marked. `, link("Look", () => app.goTo(session.place(center)))),
    ),
  );
}

function source({ label }: Session): string {
  if (!label) return "";
  if (label.summary.accepted) return "The accepted label.";
  if (label.of.fromFinal) return "The accepted label, with your corrections.";
  const marked = label.of.ellipses.length || label.of.strokes.size;
  return `${marked ? "From your marks" : "Automatic"}, by ${label.summary.model_version ?? "FLIM"}.`;
}

function showMarks(app: Annotator, session: Session): void {
  const { marks, space } = session;
  const ellipses = marks.ellipses.map((ellipse, number) => {
    const axis = axisOf(ellipse);
    const size = ellipse.semi_axes.map((half) => (2 * length(half)).toFixed(0)).join(" × ");
    const name = `${VIEW_NAMES[axis]} ${space.voxel(ellipse.center)[axis] + 1}, ${size} mm`;
    const remove = h("button", { className: "link", ariaLabel: "Remove this ellipse", onclick: () => app.tools.removeEllipse(number) }, "✕");
    return h("li", {}, h("span", { className: "ring" }), link(name, () => app.goTo(ellipse.center)), remove);
  });
  const byRegion = Map.groupBy(marks.strokes, ([, region]) => region);
  const strokes = REGIONS.flatMap(({ code, short, colour }) => {
    const voxels = byRegion.get(code);
    if (!voxels) return [];
    const visit = () => app.viewer.moveTo(space.unflatten(voxels.at(-1)![0]));
    return [h("li", {}, swatch(colour), link(`${short}, ${voxels.length} voxels`, visit))];
  });
  const none = !ellipses.length && !strokes.length;
  const clear = () => session.change((history) => history.commit({ ellipses: [], strokes: new Map(), fromFinal: false }));
  fill(
    byId("mark-list"),
    ...ellipses,
    ...strokes,
    none && h("li", { className: "quiet" }, "None yet"),
    (!none || marks.fromFinal) && h("li", { className: "quiet" }, link("Start again", clear)),
  );
}

function hint(app: Annotator, { marks, label }: Session) {
  if (app.showsWeak) {
    if (!marks.ellipses.length) return ["Weak labels come from ellipses. Draw one."];
    return [swatch(COLOURS[11]), "Foreground", swatch(COLOURS[BACKGROUND]), "Background, on the ellipses' slices"];
  }
  if (marks.ellipses.length || marks.strokes.size || marks.fromFinal) return [];
  const found = Object.values(label?.summary.volumes_ml ?? {}).some(Boolean);
  return [`Drag an ellipse round the lesion${found ? ", or press Enter if this is right" : ""}`];
}

function link(text: string, onclick: () => void): HTMLElement {
  return h("button", { className: "link", onclick }, text);
}
