"""A marked lesion as a promptable network sees it: the starting point for this case's FLIM."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, Grid, indices_of, resample
from gliomark.marks.marks import Marks
from gliomark.networks.promptable import Promptable, tumour_odds, voxels_of
from gliomark.segmentation.lesions import Lesion
from gliomark.segmentation.masks import (
    LATTICE,
    Voxels,
    choose,
    dilate,
    erode,
    mask_of,
    parts_touching,
)
from gliomark.segmentation.window import look_round

_FREEDOM_MM = 14
# A network that finds less of the marked tumour than this has never seen its like.
_TRUSTED = 0.3
# One that finds more than this has been told what it expected, and its samples need no refitting.
_AGREED = 0.93
# The weights of the network's log-odds, capped, and of the marks' own prior.
_NETWORK, _SUREST, _MARKS = 0.33, 6, 0.7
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
        """Round the marked lesions, and round the mask `also`."""
        cells, logits = look_round(case, marks, network, also)
        logits = network.refined(case, cells, logits)
        return cls(voxels_of(case, cells), tumour_odds(logits).numpy(), logits[1:].numpy())

    def tissue_logits(self, tumour: Voxels) -> Array:
        """(3, N). A voxel beyond the box is like the nearest within."""
        x, y, z = (
            (np.arange(own.start, own.stop) - part.start).clip(0, size - 1)
            for own, part, size in zip(tumour.box, self.box, self.odds.shape, strict=True)
        )
        return self._tissues.reshape(3, -1).take(tumour.places(x, y, z, self.odds.shape), axis=1)


class Predicted:
    """A `Lesion` whose samples and prior come from the network as well as the marks."""

    open_ended: ClassVar[bool] = False

    def __init__(self, case: Case, lesion: Lesion, prediction: Prediction) -> None:
        self._grid, self._lesion = case.working.crop(prediction.box), lesion
        self._odds, self.rim_odds = prediction.odds, lesion.rim_odds
        # Raised, so that the zeros beyond the box stand for certain background.
        self._verdict = _NETWORK * (self._odds.clip(-_SUREST, _SUREST) + _SUREST)
        self._lattice = self._grid.crop(LATTICE)
        self._head = case.head[prediction.box][LATTICE]
        likely = (self._odds[LATTICE] > 0) & self._head
        seeds = mask_of(self._lattice.nearest(lesion.inside())[0], likely.shape) & self._head
        self._found = parts_touching(likely, seeds)
        agreement = likely[seeds].mean() if seeds.any() else 0
        self.trusted, self.rounds = bool(agreement > _TRUSTED), 2 * int(agreement < _AGREED)

    def inside(self) -> Array:
        return self._inside

    def outside(self) -> Array:
        return self._outside

    @cached_property
    def _inside(self) -> Array:
        marked = self._lesion.inside()
        marked = marked[self._at(marked) > _RULED_OUT]
        return np.concatenate([marked, self._points(erode(self._found), max(len(marked), 100))])

    @cached_property
    def _outside(self) -> Array:
        margin = dilate(self._found, 2)
        ring = self._points(dilate(margin, 5) & ~margin & self._head, 1000)
        return np.asarray(ring[self._lesion.prior(ring) < 0])

    def prior(self, points: Array) -> Array:
        return np.asarray(_MARKS * self._lesion.prior(points).clip(-8))

    def verdict(self, grid: Grid) -> Array:
        return resample(self._verdict, self._grid, grid) - np.float32(_NETWORK * _SUREST)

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
