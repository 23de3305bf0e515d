"""Grow marks into a 3D training target, with a confidence for each voxel."""

from dataclasses import dataclass

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.marks import weak
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region
from gliomark.networks.model import Model
from gliomark.segmentation.from_marks import checked_weak_labels
from gliomark.segmentation.masks import dilate, erode
from gliomark.segmentation.proposal import Proposal, propose

_NEAR_BORDER = 0.6


@dataclass(frozen=True, eq=False)
class Target:
    """Arrays on a case's working grid."""

    codes: Array
    """Region codes, zero where unknown."""
    confidence: Array | None = None
    """float16, from 0 to 1. None if every known voxel is certain."""
    drawn: Array | None = None
    """The ellipses' weak labels, where they do not lie on an unmarked lesion."""


def target_of_label(case: Case, label: Label) -> Target:
    codes = np.ascontiguousarray(label.on(case.working).codes)
    return Target(np.where(codes == 0, np.uint8(Region.BACKGROUND), codes))


def target_of_marks(case: Case, marks: Marks, teacher: Model | None, **scales: float) -> Target:
    """A `teacher` helps to grow the lesion, and gives its tissues where no strokes do."""
    codes, confidence = np.zeros(case.head.shape, np.uint8), np.ones(case.head.shape, np.float16)
    drawn = None
    if marks.ellipses or marks.scribbles.tumour:
        proposal = propose(case, marks, teacher)
        divided = len(np.unique(marks.scribbles.of(TISSUES).regions)) > 1
        _extend(codes, confidence, proposal, divided=divided or bool(teacher and teacher.tissues))
        drawn = checked_weak_labels(case, marks, case.working, proposal.growth, **scales)
        _overlay_ellipses(codes, confidence, drawn)
    codes[~case.head], confidence[~case.head] = Region.BACKGROUND, 1
    indices, inside = case.working.nearest(marks.scribbles.points)
    codes[*indices.T], confidence[*indices.T] = marks.scribbles.regions[inside], 1
    return Target(codes, confidence, drawn)


def _extend(codes: Array, confidence: Array, proposal: Proposal, *, divided: bool) -> None:
    """The border, and all else that looks alike, stay unknown."""
    growth = proposal.growth
    sure, around = erode(growth.tumour), dilate(growth.tumour)
    codes[~around & ~growth.lookalikes.mask(separate_only=False)] = Region.BACKGROUND
    codes[sure] = proposal.codes[sure] if divided else Region.WHOLE_TUMOR
    confidence[dilate(around, 2) & ~erode(sure, 2)] = _NEAR_BORDER
    if prediction := proposal.prediction:
        # Where the network, though shown the marks, disagrees with FLIM, trust the result less.
        signed = np.where(growth.tumour[prediction.box], prediction.odds, -prediction.odds)
        confidence[prediction.box] *= np.interp(signed, (-3, 0), (0.2, 1))


def _overlay_ellipses(codes: Array, confidence: Array, drawn: Array) -> None:
    tumour, healthy = drawn == weak.FOREGROUND, drawn == weak.BACKGROUND
    grown = (codes != 0) & (codes != Region.BACKGROUND)
    disputed = (tumour & (codes == Region.BACKGROUND)) | (healthy & grown)
    codes[tumour & (codes == 0)] = Region.WHOLE_TUMOR
    codes[healthy] = Region.BACKGROUND
    codes[disputed] = 0
    confidence[tumour | healthy] = 1
