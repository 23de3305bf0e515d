"""The one function behind every way of asking for a label."""

from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from typing import Any

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Grid, bounding_box, resample
from gliomark.cases.sequences import Sequence
from gliomark.errors import ConflictError, InputError
from gliomark.marks.ellipse_files import decode_ellipses, encode_ellipses
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import Region
from gliomark.networks.model import Model
from gliomark.segmentation.automatic import segment_automatically
from gliomark.segmentation.corrections import (
    corrected,
    fill_under_strokes,
    impose_strokes,
    spread_strokes,
)
from gliomark.segmentation.masks import mask_of
from gliomark.segmentation.proposal import propose

NO_MODEL = (
    "This model has not been trained, so it gives no automatic label. "
    "Mark a case with an ellipse or scribbles, save it, and train."
)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A label, and how it came about."""

    label: Label
    sequences: list[Sequence]
    model_version: str | None
    unmarked_lesions: list[dict[str, object]] = field(default_factory=list)

    def save(self, path: str | PathLike[str]) -> None:
        self.label.save(path)

    def summary(self) -> dict[str, Any]:
        warnings = [
            "What may be another lesion, of about {volume_ml} ml at RAS {center}, is not marked "
            "and not in the label.".format(**lesion)
            for lesion in self.unmarked_lesions
        ]
        return {
            "label_names": self.label.names,
            "volumes_ml": self.label.volumes_ml(),
            "sequences": [sequence.value for sequence in self.sequences],
            "model_version": self.model_version,
            "unmarked_lesions": self.unmarked_lesions,
            "warnings": warnings,
        }


def segment_case(
    case: Case,
    marks: Marks,
    model: Model | None = None,
    *,
    current: Label | None = None,
    grid: Grid | None = None,
    solid: bool = True,
    on_automatic: bool = False,
) -> Segmentation:
    """Segment from marks, or automatically if there are none.

    With a `current` label, strokes correct it. So they do the label of any ellipses, or else, with
    `on_automatic`, the automatic label. The result lies on `grid`, by default the case's.
    """
    marks.check(case)
    grid = grid or case.grid
    if marks:
        start = None if current else _to_correct(case, marks, model, solid, on_automatic)
        return _from_marks(case, marks, model, current, start, grid, solid=solid)
    if model is None:
        raise ConflictError(NO_MODEL)
    codes = _without_unseen_enhancement(case, segment_automatically(case, model))
    label = Label(_onto(grid, case, codes), grid, model.tissues)
    return Segmentation(
        label, [s for s in case.sequences if s in model.network.sequences], model.version
    )


def _to_correct(
    case: Case, marks: Marks, model: Model | None, solid: bool, on_automatic: bool
) -> Array | None:
    """The codes that the strokes are corrections of, so that each changes only its surroundings."""
    if not marks.scribbles:
        return None
    if marks.ellipses:
        return _without_strokes(case, encode_ellipses(marks.ellipses), model, solid).copy()
    if model and (on_automatic or not marks.scribbles.tumour):
        return _without_strokes(case, None, model, solid).copy()
    if not marks.scribbles.tumour:
        raise InputError("Only background is marked. Add an ellipse, or a stroke in the tumour.")
    return None


def _from_marks(
    case: Case,
    marks: Marks,
    model: Model | None,
    current: Label | None,
    start: Array | None,
    grid: Grid,
    *,
    solid: bool,
) -> Segmentation:
    strokes = marks.scribbles
    version = model.version if model and start is not None and not marks.ellipses else None
    if current:
        start = np.ascontiguousarray(current.on(case.working).codes)
        round_trip = _onto(grid, case, start)
        fill_under_strokes(start, mask_of(case.working.nearest(strokes.points)[0], start.shape))

    proposal = propose(case, marks, model, None if start is None else start != 0, solid=solid)
    codes, growth, version = proposal.codes, proposal.growth, version or proposal.model_version
    tissues = proposal.tissues or bool(current and current.tissues)
    tumour_code = Region.EDEMA if tissues else Region.WHOLE_TUMOR
    codes[codes == Region.WHOLE_TUMOR] = tumour_code
    if start is not None:
        undivided = start == Region.WHOLE_TUMOR
        start[undivided] = codes[undivided]
        codes = corrected(case, marks, start, codes * growth.tumour, tumour_code)
    else:
        spread_strokes(case, codes, strokes, tumour_code)

    result = _onto(grid, case, _without_unseen_enhancement(case, codes))
    if current:
        result = _keep_detail(result, current.on(grid).codes, round_trip)
    indices, inside = grid.nearest(strokes.points)
    impose_strokes(result, indices, strokes.regions[inside], tumour_code)
    lesions = [
        lesion
        for lesion in growth.lookalikes.lesions
        if not codes[*case.working.nearest(np.array([lesion["center"]]))[0].T].any()
    ]
    return Segmentation(Label(result, grid, tissues), case.sequences, version, lesions)


@lru_cache(2)
def _without_strokes(case: Case, ellipses: bytes | None, model: Model | None, solid: bool) -> Array:
    """Kept, because each further correction starts from it."""
    if model and not ellipses:
        return segment_automatically(case, model)
    drawn = decode_ellipses([("ellipses.json", ellipses or b"")])
    return propose(case, Marks(tuple(drawn)), model, solid=solid).codes


def _keep_detail(result: Array, current: Array, round_trip: Array) -> Array:
    """Where nothing changed, keep the user's own voxels, which may be finer than 1 mm."""
    return np.where((result == round_trip) & (current != Region.WHOLE_TUMOR), current, result)


def _without_unseen_enhancement(case: Case, codes: Array) -> Array:
    """Enhancement shows only on T1ce. Without it, such tissue is only known to be core."""
    if Sequence.T1CE not in case.sequences:
        codes[codes == Region.ENHANCING_TUMOR] = Region.NECROTIC_CORE
    return codes


def _onto(grid: Grid, case: Case, codes: Array) -> Array:
    """Working codes on another grid, in the memory order of a file."""
    if not codes.any():
        return np.zeros(grid.shape, np.uint8, order="F")
    box = bounding_box(codes)
    return np.asfortranarray(resample(np.asfortranarray(codes[box]), case.working.crop(box), grid))
