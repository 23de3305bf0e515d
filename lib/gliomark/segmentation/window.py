"""Show a promptable network no more of the head than the marked lesions need."""

import numpy as np
from torch import Tensor

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, bounding_box, indices_of
from gliomark.cases.sequences import Sequence
from gliomark.marks.marks import Marks
from gliomark.networks.promptable import Promptable, tumour_odds
from gliomark.segmentation.lesions import Lesion, lesions_of
from gliomark.segmentation.masks import mask_of, parts_touching

_CONTEXT_MM = 8
_SMALLEST_CELLS = 40  # The side of the patches that the starter learned from.
# The first guess: this share of the marks' reach, and what is this much brighter than its mirror
# image, in robust standard deviations.
_FIRST_REACH, _BRIGHT = 0.1, 0.5
# A face with more likely cells than the first moves out by the second.
_STRAY_CELLS, _FURTHER_CELLS = 12, 12


def look_round(
    case: Case, marks: Marks, network: Promptable, also: Array | None
) -> tuple[Box, Tensor]:
    """A box of `case.coarse` that holds the lesions and the mask `also`, and its logits."""
    lesions = lesions_of(marks)
    most = _cells_round(case, [lesion.reach() for lesion in lesions], also)
    first = [
        (_bright_points(case, most, lesions), 0),
        *(one.reach(_FIRST_REACH) for one in lesions),
    ]
    bounds, limits = _ends(_cells_round(case, first, also)), _ends(most)
    bounds += (_SMALLEST_CELLS - np.diff(bounds)).clip(0) // 2 * [-1, 1]
    while True:
        bounds = bounds.clip(limits[:, :1], limits[:, 1:])
        cells = tuple(slice(*ends) for ends in bounds.tolist())
        logits = network.cell_logits(case, marks, cells)
        crossed = (_on_faces(logits) > _STRAY_CELLS) & (bounds != limits)
        if not crossed.any():
            return cells, logits
        bounds += crossed * [-_FURTHER_CELLS, _FURTHER_CELLS]


def _ends(box: Box) -> Array:
    return np.array([[part.start, part.stop] for part in box])


def _cells_round(case: Case, reaches: list[tuple[Array, float]], also: Array | None) -> Box:
    """The box of `case.coarse` that holds points with their margins, a mask, and some context."""
    grid = case.working.pooled(2)
    if also is not None and also.any():
        reaches = [*reaches, (case.working.to_world(_ends(bounding_box(also)).T), 0)]
    boxes = [grid.box_around(at, margin + _CONTEXT_MM) for at, margin in reaches if len(at)]
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*boxes or [(slice(0, 1),) * 3], strict=True)
    )


def _bright_points(case: Case, cells: Box, lesions: list[Lesion]) -> Array:
    """Places (N, 3) joined to the marks where FLAIR is brighter than in the other hemisphere."""
    sparse = tuple(slice(part.start, part.stop, 2) for part in cells)
    grid = case.working.pooled(2).crop(sparse)
    flair = case.coarse[sparse][..., Sequence.FLAIR.channel].astype(np.float32)
    bright = flair - case.opposite[sparse] > _BRIGHT
    marked = np.concatenate([np.empty((0, 3)), *(lesion.inside() for lesion in lesions)])
    seeds = mask_of(grid.nearest(marked)[0], grid.shape)
    return grid.to_world(indices_of(parts_touching(bright, seeds)))


def _on_faces(logits: Tensor) -> Array:
    """(3, 2): how many cells are likely tumour on each face of their box."""
    faces = [logits.select(axis, end) for axis in (1, 2, 3) for end in (0, -1)]
    return np.reshape([int((tumour_odds(face) > 0).sum()) for face in faces], (3, 2))
