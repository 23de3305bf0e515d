"""Sort marks into lesions, each with sample points and a prior on where it can reach."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
from scipy.sparse.csgraph import connected_components

from gliomark.cases.geometry import Array, Grid
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.marks import Marks
from gliomark.marks.weak import OUTER
from gliomark.segmentation.masks import distance_to, with_neighbours

# As scales of an ellipse. Its rim often takes in healthy tissue, so samples come from well inside.
_SURE, _REACH = 0.8, 1.6
_RIM_ODDS = 0.5  # Raters give the doubtful rim to the tumour.


class Lesion(Protocol):
    """What the marks say about one lesion. All points are (N, 3), in the world."""

    open_ended: ClassVar[bool]
    """Whether the marks leave its size open."""

    @property
    def rounds(self) -> int:
        """How often its outline is worth fitting again."""

    @property
    def rim_odds(self) -> float:
        """The log-odds that are added for tumour at its border."""

    def inside(self) -> Array:
        """Points that are very likely tumour."""

    def outside(self) -> Array:
        """Points near the lesion that are very likely not."""

    def prior(self, points: Array) -> Array:
        """The log-odds (N,) of tumour from position alone. They vary slowly."""

    def verdict(self, grid: Grid) -> Array | float:
        """What a network adds to the log-odds, on a part of the working grid."""

    def reach(self, share: float = 1) -> tuple[Array, float]:
        """Points, and a margin in mm round them beyond which the lesion cannot go.

        With a `share`, only so much of the way there from the marks.
        """


@dataclass(frozen=True, eq=False)
class Circled:
    """A lesion marked with ellipses, and any tumour strokes that lie within them."""

    open_ended: ClassVar[bool] = False
    rounds: ClassVar[int] = 2
    ellipses: list[Ellipse]
    strokes: Array

    @property
    def rim_odds(self) -> float:
        """Several ellipses already take in the rim."""
        return _RIM_ODDS if len(self.ellipses) == 1 else 0

    def inside(self) -> Array:
        return np.concatenate([self._ring(0, _SURE), self.strokes])

    def outside(self) -> Array:
        points = self._ring(OUTER, 1.8)
        return points[self.scale(points) > 1.1]

    def prior(self, points: Array) -> Array:
        return np.asarray(np.minimum(5 * (1.05 - self.scale(points)), 1.5))

    def verdict(self, grid: Grid) -> float:
        return 0

    def reach(self, share: float = 1) -> tuple[Array, float]:
        points, scale = [self.strokes], 1 + share * (_REACH - 1)
        for ellipse, (middle, depth) in zip(self.ellipses, self._depths, strict=True):
            heights = [middle - scale * depth, middle + scale * depth]
            points += [
                ellipse.outline(scale=scale),
                ellipse.center + np.outer(heights, ellipse.normal),
            ]
        return np.concatenate(points), 4

    def scale(self, points: Array) -> Array:
        """By how much an ellipsoid through the ellipses must be scaled to reach each point."""
        scales = []
        for ellipse, (middle, depth) in zip(self.ellipses, self._depths, strict=True):
            radius, height = ellipse.locate(points)
            scales.append(np.sqrt(radius**2 + ((height - middle) / depth) ** 2))
        return np.asarray(np.min(scales, axis=0))

    @cached_property
    def _depths(self) -> list[tuple[float, float]]:
        return [self._depth(ellipse) for ellipse in self.ellipses]

    def _depth(self, ellipse: Ellipse) -> tuple[float, float]:
        """The lesion's middle and radius across a plane: from the other ellipses, or a guess."""
        heights = ellipse.locate(np.concatenate([other.outline() for other in self.ellipses]))[1]
        guess = np.sqrt(ellipse.radii.prod())
        crossed = any(abs(other.normal @ ellipse.normal) < 0.8 for other in self.ellipses)
        middle, depth = (heights.max() + heights.min()) / 2, np.ptp(heights) / 2
        return middle, max(depth, 0.4 * guess) if crossed else float(np.hypot(depth, guess))

    def _ring(self, inner: float, outer: float) -> Array:
        """Points spread evenly, as a sunflower's seeds are, between two scales of each ellipse."""
        steps = np.arange(max(600 // len(self.ellipses), 30))
        radii = np.sqrt(inner**2 + (outer**2 - inner**2) * steps / len(steps))
        angles = steps * np.pi * (3 - np.sqrt(5))
        unit = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return np.concatenate([e.center + unit @ e.semi_axes for e in self.ellipses])


@dataclass(frozen=True, eq=False)
class Scribbled:
    """Tumour marked with strokes or clicks alone."""

    open_ended: ClassVar[bool] = True
    rounds: ClassVar[int] = 2
    rim_odds: ClassVar[float] = _RIM_ODDS
    strokes: Array
    background: Array

    def inside(self) -> Array:
        return with_neighbours(self.strokes)

    def outside(self) -> Array:
        return np.empty((0, 3))

    def prior(self, points: Array) -> Array:
        tumour = distance_to(self.strokes, points)
        healthy = np.minimum(distance_to(self.background, points), 1.5 * self._size())
        nearer = (healthy - tumour) / (healthy + tumour + 1)
        return np.asarray(3 * nearer - 2.5 * np.maximum(tumour / self._size() - 0.7, 0))

    def verdict(self, grid: Grid) -> float:
        return 0

    def reach(self, share: float = 1) -> tuple[Array, float]:
        return self.strokes, 2 * share * self._size()

    def _size(self) -> float:
        """About the lesion's radius in mm, from how far the strokes spread."""
        spread = float(np.sqrt(self.strokes.var(axis=0).sum()))
        return float(np.clip(spread, 8, 30)) if len(self.strokes) > 30 else 20


def lesions_of(marks: Marks) -> list[Lesion]:
    """Ellipses that reach each other's centres are one lesion. So are all strokes beyond them."""
    strokes = marks.scribbles.tumour
    free = np.ones(len(strokes), bool)
    lesions: list[Lesion] = []
    for ellipses in _group(marks.ellipses):
        near = Circled(ellipses, np.empty((0, 3))).scale(strokes.points) < 1.4
        held = np.isin(strokes.markers, strokes.markers[near])
        lesions.append(Circled(ellipses, strokes.points[held]))
        free &= ~held
    if free.any():
        lesions.append(Scribbled(strokes.points[free], marks.scribbles.background.points))
    return lesions


def _group(ellipses: tuple[Ellipse, ...]) -> list[list[Ellipse]]:
    if len(ellipses) < 2:
        return [[ellipse] for ellipse in ellipses]
    centres = np.array([ellipse.center for ellipse in ellipses])
    linked = np.array([Circled([e], np.empty((0, 3))).scale(centres) < 1 for e in ellipses])
    count, groups = connected_components(linked, directed=False)
    return [[e for e, g in zip(ellipses, groups, strict=True) if g == n] for n in range(count)]
