"""The one function behind every way of asking for a label."""

from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Grid, bounding_box, resample
from gliomark.cases.sequences import Sequence
from gliomark.errors import ConflictError, InputError
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.ellipse_files import encode_ellipses
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import Region
from gliomark.networks.model import Model
from gliomark.segmentation.automatic import segment_automatically
from gliomark.segmentation.corrections import (
    CORRECTING_MM,
    corrected,
    fill_under_strokes,
    impose_strokes,
    is_touch_up,
    spread_strokes,
)
from gliomark.segmentation.masks import mask_of
from gliomark.segmentation.proposal import Proposal, propose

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
        return _from_marks(case, marks, model, current, grid, solid, on_automatic)
    if model is None:
        raise ConflictError(NO_MODEL)
    codes = _without_unseen_enhancement(case, segment_automatically(case, model))
    label = Label(_onto(grid, case, codes), grid, model.tissues)
    return Segmentation(
        label, [s for s in case.sequences if s in model.network.sequences], model.version
    )


@dataclass(frozen=True, eq=False)
class _Draft:
    """A label on the working grid."""

    codes: Array
    tissues: bool
    model_version: str | None = None
    lookalikes: list[dict[str, object]] = field(default_factory=list)

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        lesions = proposal.growth.lookalikes.lesions
        return cls(proposal.codes, proposal.tissues, proposal.model_version, lesions)

    @property
    def tumour_code(self) -> Region:
        return Region.EDEMA if self.tissues else Region.WHOLE_TUMOR


def _from_marks(
    case: Case,
    marks: Marks,
    model: Model | None,
    current: Label | None,
    grid: Grid,
    solid: bool,
    on_automatic: bool,
) -> Segmentation:
    strokes = marks.scribbles
    if current:
        codes = np.ascontiguousarray(current.on(case.working).codes)
        round_trip = _onto(grid, case, codes)
        fill_under_strokes(codes, mask_of(case.working.nearest(strokes.points)[0], codes.shape))
        draft = _corrected(case, marks, model, _Draft(codes, current.tissues), solid)
    elif marks.ellipses or (model and (on_automatic or not strokes.tumour)):
        draft = _without_strokes(case, marks.ellipses, model, solid)
        draft = _corrected(case, marks, model, draft, solid) if strokes else draft
    elif strokes.tumour:
        draft = _Draft.of(propose(case, marks, model, solid=solid))
        spread_strokes(case, draft.codes, strokes, draft.tumour_code)
    else:
        raise InputError("Only background is marked. Add an ellipse, or a stroke in the tumour.")

    result = _onto(grid, case, _without_unseen_enhancement(case, draft.codes))
    if current:
        result = _keep_detail(result, current.on(grid).codes, round_trip)
    indices, inside = grid.nearest(strokes.points)
    impose_strokes(result, indices, strokes.regions[inside], draft.tumour_code)
    lesions = [
        lesion
        for lesion in draft.lookalikes
        if not draft.codes[*case.working.nearest(np.array([lesion["center"]]))[0].T].any()
    ]
    label = Label(result, grid, draft.tissues)
    return Segmentation(label, case.sequences, draft.model_version, lesions)


def _corrected(case: Case, marks: Marks, model: Model | None, start: _Draft, solid: bool) -> _Draft:
    """Each stroke changes only its surroundings. `start.codes` is used up."""
    if model and start.tissues and is_touch_up(case, marks, start.codes):
        spread_strokes(case, start.codes, marks.scribbles, Region.EDEMA, CORRECTING_MM)
        return start
    proposal = propose(case, marks, model, start.codes != 0, solid=solid)
    new = replace(
        _Draft.of(proposal),
        tissues=proposal.tissues or start.tissues,
        model_version=proposal.model_version or start.model_version,
    )
    new.codes[new.codes == Region.WHOLE_TUMOR] = new.tumour_code
    undivided = start.codes == Region.WHOLE_TUMOR
    start.codes[undivided] = new.codes[undivided]
    outlined = new.codes * proposal.growth.tumour
    return replace(new, codes=corrected(case, marks, start.codes, outlined, new.tumour_code))


_latest: WeakKeyDictionary[Case, tuple[object, _Draft]] = WeakKeyDictionary()


def _without_strokes(
    case: Case, ellipses: tuple[Ellipse, ...], model: Model | None, solid: bool
) -> _Draft:
    """A case's latest is kept while the case is, because each further correction starts from it."""
    key, (kept, draft) = (encode_ellipses(ellipses), model, solid), _latest.get(case, (None, None))
    if draft is None or kept != key:
        if model and not ellipses:
            draft = _Draft(segment_automatically(case, model), model.tissues, model.version)
        else:
            draft = _Draft.of(propose(case, Marks(ellipses), model, solid=solid))
        _latest[case] = key, draft
    return replace(draft, codes=draft.codes.copy())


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
