"""A marked lesion as a promptable network sees it: the starting point for this case's FLIM."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, bounding_box
from gliomark.marks.marks import Marks
from gliomark.networks.promptable import Promptable, tumour_odds, voxels_of
from gliomark.segmentation.lesions import Lesion, lesions_of
from gliomark.segmentation.masks import (
    by_cell,
    choose,
    dilate,
    erode,
    indices_of,
    mask_of,
    parts_touching,
)

_CONTEXT_MM, _FREEDOM_MM = 8, 14
# Most lesions end within this share of their reach. The network looks further if one does not.
_FIRST_REACH, _STRAY_CELLS = 0.35, 12
# A network that finds less of the marked tumour than this has never seen its like.
_TRUSTED = 0.3
# One that finds more than this has been told what it expected, and its samples need no refitting.
_AGREED = 0.93
# The weights of the network's log-odds, capped, and of the marks' own prior.
_NETWORK, _SUREST, _MARKS = 0.4, 6, 0.7
# Marked points that the network puts below this lie in the slack of a loose ellipse.
_RULED_OUT = -4


@dataclass(frozen=True, eq=False)
class Prediction:
    """A network's answer to the marks, within `box` of the working grid."""

    box: Box
    odds: Array
    """(X, Y, Z): the log-odds of tumour."""
    _tissues: Array

    @classmethod
    def of(cls, case: Case, marks: Marks, network: Promptable, also: Array | None) -> Self:
        """Wherever the marks can reach, and round the mask `also`."""
        lesions = lesions_of(marks)
        for share in (_FIRST_REACH, 1):
            reaches = [lesion.reach(share) for lesion in lesions]
            boxes = [case.working.box_around(at, margin + _CONTEXT_MM) for at, margin in reaches]
            if also is not None and also.any():
                boxes.append(bounding_box(also, _CONTEXT_MM))
            box = tuple(
                slice(min(part.start for part in parts), max(part.stop for part in parts))
                for parts in zip(*boxes or [(slice(0, 2),) * 3], strict=True)
            )
            cells, logits = network.cell_logits(case, marks, box)
            if _at_the_edge(case, cells, (tumour_odds(logits) > 0).numpy()) <= _STRAY_CELLS:
                break
        logits = network.refined(case, cells, logits)
        return cls(voxels_of(case, cells), tumour_odds(logits).numpy(), logits[1:].numpy())

    def tissue_logits(self, tumour: Array) -> Array:
        """(3, N), for each true voxel of a mask. One beyond the box is like the nearest within."""
        indices = indices_of(tumour) - [part.start for part in self.box]
        return np.asarray(self._tissues[:, *indices.clip(0, np.array(self.odds.shape) - 1).T])


def _at_the_edge(case: Case, cells: Box, likely: Array) -> int:
    """How many likely cells lie on those faces of their box that cut through the scan."""
    return sum(
        int(np.count_nonzero(likely.take(end, axis)))
        for axis, (part, count) in enumerate(zip(cells, case.coarse.shape, strict=False))
        for end, is_inner in ((0, part.start > 0), (-1, part.stop < count))
        if is_inner
    )


class Predicted:
    """A `Lesion` whose samples and prior come from the network as well as the marks."""

    open_ended: ClassVar[bool] = False

    def __init__(self, case: Case, lesion: Lesion, prediction: Prediction) -> None:
        self._grid, self._lesion = case.working.crop(prediction.box), lesion
        self._odds = prediction.odds
        self._lattice = self._grid.crop((slice(None, None, 2),) * 3)
        self._head = case.head[prediction.box][::2, ::2, ::2]
        likely = (self._odds[::2, ::2, ::2] > 0) & self._head
        seeds = mask_of(self._lattice.nearest(lesion.inside())[0], likely.shape) & self._head
        self._found = parts_touching(likely, seeds)
        agreement = likely[seeds].mean() if seeds.any() else 0
        self.trusted, self.rounds = bool(agreement > _TRUSTED), 2 * int(agreement < _AGREED)

    def inside(self) -> Array:
        marked = self._lesion.inside()
        marked = marked[self._at(marked) > _RULED_OUT]
        return np.concatenate([marked, self._points(erode(self._found), max(len(marked), 100))])

    def outside(self) -> Array:
        margin = dilate(self._found, 2)
        ring = self._points(dilate(margin, 5) & ~margin & self._head, 1000)
        return np.asarray(ring[self._lesion.prior(ring) < 0])

    def prior(self, points: Array) -> Array:
        odds = _NETWORK * self._at(points).clip(-_SUREST, _SUREST)
        # Distances from strokes are costly, and the network gives the detail.
        slow = self._lesion.open_ended and len(points)
        own = by_cell(self._lesion.prior, points, 4) if slow else self._lesion.prior(points)
        return np.asarray(odds + _MARKS * own.clip(-8))

    def reach(self, share: float = 1) -> tuple[Array, float]:
        points = self._lattice.to_world(indices_of(self._found))
        return np.concatenate([points, self._lesion.inside()]), share * _FREEDOM_MM

    def _at(self, points: Array) -> Array:
        indices, inside = self._grid.nearest(points)
        odds = np.full(len(points), -np.inf, np.float32)
        odds[inside] = self._odds[*indices.T]
        return odds

    def _points(self, mask: Array, count: int) -> Array:
        return self._lattice.to_world(choose(indices_of(mask), count, np.random.default_rng(0)))
