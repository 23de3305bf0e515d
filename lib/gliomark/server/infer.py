"""The inference tasks: a request's files and parameters in, a label out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from nibabel.affines import apply_affine

from gliomark.cases.case import Case
from gliomark.cases.geometry import Box, Grid
from gliomark.errors import InputError
from gliomark.marks.label import Label
from gliomark.marks.label_files import check_on_case, decode_scribbles
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region, region_named
from gliomark.marks.scribbles import Scribbles
from gliomark.networks.model import Model
from gliomark.segmentation.pipeline import NO_MODEL, Segmentation, segment_case
from gliomark.server.datastore import CaseDatastore
from gliomark.server.drafts import update_draft
from gliomark.server.parameters import InferParams, Upload
from gliomark.server.view import View

type Reply = tuple[Label | None, dict[str, Any]]

TISSUE_NAMES = {tissue.key: tissue.value for tissue in TISSUES}
WHOLE_TUMOR_NAMES = {Region.WHOLE_TUMOR.key: 1}


@dataclass(frozen=True, eq=False)
class Inference:
    view: View
    case: Case
    grid: Grid
    params: InferParams
    upload: Upload | None
    model: Model | None


class Task(InferTask):  # type: ignore[misc]
    def __init__(
        self, kind: InferType, description: str, store: CaseDatastore, model: str = "auto"
    ) -> None:
        config = {} if kind is InferType.SEGMENTATION else {"network": ["served", "none"]}
        super().__init__(kind, TISSUE_NAMES, 3, description, config)
        self._store, self._model = store, model

    def is_valid(self) -> bool:
        return True

    def info(self) -> dict[str, Any]:
        record = self._store.workspace.models.served_record(self._model)
        tissues = self.type is InferType.SCRIBBLES or (record and record["tissues"])
        return {
            **super().info(),
            "labels": TISSUE_NAMES if tissues else WHOLE_TUMOR_NAMES,
            "model_version": record and record["model_version"],
        }

    def __call__(self, request: dict[str, Any]) -> Reply:
        store, params = self._store, request["params"]
        case, grid = store.catalogue.open(view := store.catalogue.view(request["image"]))
        model = None if params.network == "none" else store.workspace.models.served(self._model)
        job = Inference(view, case, grid, params, request.get("label"), model)
        label, summary = store.annotating(case.id, params.user, lambda: self.run(job))
        # One tissue of a model's label may be corrected with no model.
        earlier = store.workspace.shown_model(case.id, params.user) if model else None
        if label:
            store.workspace.note_shown(case, params.user, summary["model_version"] or earlier)
        return label and replace(label, grid=view.shown(grid)), summary

    def run(self, job: Inference) -> Reply:
        """Segment with no marks."""
        if job.model is None:
            # The stock plugin asks on every Next Sample, and shows any error in a dialog.
            return None, {"model_version": None, "sequences": [], "warnings": [NO_MODEL]}
        result = segment_case(job.case, Marks(), job.model, grid=job.grid)
        return result.label, _summary(result, job.view)

    def _segment(
        self, job: Inference, marks: Marks, current: Label | None = None, *, whole: bool
    ) -> Reply:
        if not marks:
            if job.model is None:
                raise InputError(
                    "Nothing is marked, and there is no trained model to do without marks. "
                    "Draw an ellipse, a box, a stroke or a click."
                )
            return Task.run(self, job)
        result = segment_case(
            job.case,
            marks,
            job.model,
            current=current,
            on_automatic=job.params.on_automatic,
            grid=job.grid,
        )
        update_draft(self._store.workspace, job.case, job.params.user, marks, whole=whole)
        return result.label, _summary(result, job.view)


class EllipseTask(Task):
    def __init__(self, store: CaseDatastore) -> None:
        super().__init__(
            InferType.DEEPEDIT, "Draw ellipses or a box round the lesion, or click in it", store
        )

    def run(self, job: Inference) -> Reply:
        marks = job.params.marks(job.grid, job.view.inward)
        uploaded = job.view.ellipses(job.upload) if job.upload else []
        ellipses = (*marks.ellipses, *uploaded, *job.params.box_ellipses(job.grid))
        return self._segment(job, replace(marks, ellipses=ellipses), whole=False)


class ScribblesTask(Task):
    def __init__(self, store: CaseDatastore) -> None:
        super().__init__(
            InferType.SCRIBBLES, "Paint a few strokes in each tissue and outside", store
        )

    def run(self, job: Inference) -> Reply:
        marks, current = job.params.marks(job.grid, job.view.inward), None
        if job.upload:
            strokes, current = decode_scribbles(job.view.image(job.upload), job.params.label_info)
            marks = replace(marks, scribbles=strokes + marks.scribbles)
            if current:
                check_on_case(current, job.case)
            if not marks:
                raise InputError(
                    f"{job.upload.name} holds no strokes. Their names end in _scribbles."
                )
        name, strokes = job.params.selected_label_name, marks.scribbles
        if name and strokes and (strokes.of([Region.WHOLE_TUMOR]) or not strokes.of(TISSUES)):
            return self._one_segment(job, marks, current, name)
        return self._segment(job, marks, current, whole=True)

    def _one_segment(self, job: Inference, marks: Marks, current: Label | None, name: str) -> Reply:
        """The stock plugin's request: foreground is the selected segment, background all else."""
        marks.check(job.case)
        region, strokes = region_named(name)[0], marks.scribbles
        undivided = region is Region.WHOLE_TUMOR
        selected = np.isin(strokes.regions, (region, Region.WHOLE_TUMOR)) | undivided
        selected &= strokes.regions != Region.BACKGROUND

        def recoded(code: Region) -> Scribbles:
            return replace(
                strokes, regions=np.where(selected, code, Region.BACKGROUND).astype(np.uint8)
            )

        if current:
            held = current.codes != 0 if undivided else current.codes == region
            codes = held * np.uint8(Region.WHOLE_TUMOR)
            current = Label(codes, current.grid, tissues=False) if held.any() else None
        binary = Marks(marks.ellipses if undivided else (), recoded(Region.WHOLE_TUMOR))
        result = segment_case(
            job.case,
            binary,
            job.model if undivided else None,
            current=current,
            grid=job.grid,
            solid=undivided,
        )
        found = (result.label.codes != 0) * np.uint8(Region.WHOLE_TUMOR)
        label = _within(job.params.box(job.grid), Label(found, job.grid, tissues=False))
        kept = replace(marks, scribbles=recoded(region))
        update_draft(self._store.workspace, job.case, job.params.user, kept, whole=False)
        summary = _summary(replace(result, label=label), job.view)
        volume = summary["volumes_ml"][Region.WHOLE_TUMOR.key]
        return label, summary | {"label_names": {name: 1}, "volumes_ml": {name: volume}}


def _summary(result: Segmentation, view: View) -> dict[str, Any]:
    lesions = [
        lesion | {"center": apply_affine(view.outward, lesion["center"]).round(1).tolist()}
        for lesion in result.unmarked_lesions
    ]
    return replace(result, unmarked_lesions=lesions).summary()


def _within(box: Box, label: Label) -> Label:
    codes = np.zeros_like(label.codes)
    codes[box] = label.codes[box]
    return replace(label, codes=codes)
