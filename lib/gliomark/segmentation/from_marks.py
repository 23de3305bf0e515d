"""Grow all of a case's marks into tumour by FLIM, from a network's prediction if there is one."""

from dataclasses import dataclass

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.marks.marks import Marks
from gliomark.marks.weak import BACKGROUND, UNKNOWN, weak_labels
from gliomark.segmentation.appearance import Appearance
from gliomark.segmentation.extent import Extent
from gliomark.segmentation.lesions import lesions_of
from gliomark.segmentation.masks import choose
from gliomark.segmentation.predicted import Predicted, Prediction
from gliomark.segmentation.unmarked import Lookalikes, find_lookalikes

_MARKERS, _VOXELS_PER_MARKER = 40, 150


@dataclass(frozen=True, eq=False)
class Growth:
    tumour: Array
    """A mask on the working grid."""
    look: Appearance
    lookalikes: Lookalikes


def grow(
    case: Case, marks: Marks, prediction: Prediction | None = None, *, solid: bool = True
) -> Growth:
    """`solid` is false for a single tissue, which may be thin or enclose others."""
    lesions = lesions_of(marks)
    if prediction:
        seen = [Predicted(case, lesion, prediction) for lesion in lesions]
        lesions = [new if new.trusted else old for new, old in zip(seen, lesions, strict=True)]
    strokes = marks.scribbles
    longest = np.argsort(-np.bincount(strokes.markers), kind="stable")[:_MARKERS]
    markers = [strokes.points[strokes.markers == marker] for marker in longest]
    for lesion in lesions:
        if not lesion.open_ended:
            markers += [lesion.inside(), lesion.outside()]
    # Healthy tissue at large is a marker too, so that a lone click still gives contrast.
    rng = np.random.default_rng(0)
    markers.append(case.working.to_world(rng.integers(case.head.shape, size=(300, 3))))
    look = Appearance(case, [choose(case.voxels_at(m), _VOXELS_PER_MARKER, rng) for m in markers])

    extents = [
        Extent(case, look, lesion, strokes.background.points, solid=solid) for lesion in lesions
    ]
    tumour = np.zeros(case.head.shape, bool)
    for extent in extents:
        tumour[extent.box] |= extent.mask
    return Growth(tumour, look, find_lookalikes(case, look, extents, tumour))


def checked_weak_labels(
    case: Case, marks: Marks, grid: Grid, growth: Growth, **scales: float
) -> Array:
    """The ellipses' weak labels, except that a lesion left unmarked is unknown, not background."""
    weak = weak_labels(marks.ellipses, grid, **scales)
    if growth.lookalikes.lesions:
        doubted = resample(growth.lookalikes.mask(separate_only=True), case.working, grid)
        weak[doubted & (weak == BACKGROUND)] = UNKNOWN
    return weak
