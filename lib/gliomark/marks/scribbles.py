"""Strokes and clicks, as marked points in world coordinates."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import cc3d
import numpy as np

from gliomark.cases.geometry import Array, Grid, bounding_box, indices_of
from gliomark.errors import LimitError
from gliomark.marks.regions import Region

MAX_MARKED_VOXELS = 2_000_000


@dataclass(frozen=True, eq=False)
class Scribbles:
    """Marked voxel centres `points` (N, 3), each with its region and the number of its marker.

    A marker is one 26-connected stroke, or one click.
    """

    points: Array = field(default_factory=lambda: np.empty((0, 3)))
    regions: Array = field(default_factory=lambda: np.empty(0, np.uint8))
    markers: Array = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(self.points[chosen], self.regions[chosen], self.markers[chosen])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.regions, other.regions]),
            np.concatenate([self.markers, other.markers + self.markers.max(initial=0) + 1]),
        )

    def of(self, regions: Iterable[Region]) -> Self:
        return self[np.isin(self.regions, list(regions))]

    @property
    def tumour(self) -> Self:
        return self[self.regions != Region.BACKGROUND]

    @property
    def background(self) -> Self:
        return self[self.regions == Region.BACKGROUND]

    @property
    def names(self) -> dict[str, int]:
        """The names of the values that `paint` gives."""
        return {Region(code).stroke_key: int(code) for code in np.unique(self.regions)}

    def paint(self, grid: Grid) -> Array:
        """The strokes as a map of region codes."""
        codes = np.zeros(grid.shape, np.uint8, order="F")
        indices, inside = grid.nearest(self.points)
        codes[*indices.T] = self.regions[inside]
        return codes

    @classmethod
    def from_map(cls, codes: Array, grid: Grid) -> Self:
        """From a map of region codes."""
        if (count := np.count_nonzero(codes)) > MAX_MARKED_VOXELS:
            raise LimitError(f"{count:,} voxels are marked; the limit is {MAX_MARKED_VOXELS:,}.")
        if not count:
            return cls()
        box = bounding_box(codes)
        strokes = np.asfortranarray(codes[box])  # As files have it.
        indices = indices_of(strokes.T != 0)[:, ::-1]
        indices = indices[np.lexsort(indices.T[::-1])]
        markers = cc3d.connected_components(strokes, connectivity=26)[*indices.T]
        return cls(grid.crop(box).to_world(indices), strokes[*indices.T], markers.astype(np.int64))

    @classmethod
    def from_clicks(cls, points: Array, region: Region) -> Self:
        """From positions (N, 3)."""
        return cls(points, np.full(len(points), region, np.uint8), np.arange(len(points)))
