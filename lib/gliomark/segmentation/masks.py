"""Small operations on masks and score maps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import cc3d
import numpy as np
import torch
from numpy.typing import ArrayLike

from gliomark.cases.geometry import Array, Box, Grid, bounding_box
from gliomark.cases.separable import doubled

LATTICE = (slice(None, None, 2),) * 3
THINNING = 4
_SKETCH_VOXELS = 12_000
_CELL_KEYS = np.array([2.0**32, 2.0**16, 1])


@dataclass(frozen=True, eq=False)
class Voxels:
    """The N true voxels of a large mask, so that no step has to search it again."""

    box: Box
    """Round them, with a margin of one."""
    mask: Array
    """The part within the box."""
    flat: Array
    """(N,) their places in `mask.ravel()`."""

    @classmethod
    def of(cls, mask: Array) -> Self:
        part = mask[box := bounding_box(mask, margin=1)].copy()
        return cls(box, part, np.flatnonzero(part))

    def read(self, volume: Array) -> Array:
        """Their values (N,) in a volume of the large mask's shape."""
        return volume[self.box][self.mask]

    def places(self, x: Array, y: Array, z: Array, shape: Sequence[int]) -> Array:
        """Their flat places (N,) in another volume, given where each plane of `mask` lies in it."""
        return np.asarray(((x[:, None] * shape[1] + y)[..., None] * shape[2] + z).take(self.flat))

    def write(self, volume: Array, values: ArrayLike) -> None:
        volume[self.box][self.mask] = values


def dilate(mask: Array, steps: int = 1, within: Array | None = None) -> Array:
    """Grow by whole voxels across faces. Shifted copies are ten times faster than SciPy here."""
    for _ in range(steps):
        grown = mask.copy()
        for axis in range(mask.ndim):
            source, target = mask.swapaxes(axis, 0), grown.swapaxes(axis, 0)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
        mask = grown if within is None else grown & within
    return mask


def erode(mask: Array, steps: int = 1) -> Array:
    return ~dilate(~mask, steps)


def parts_touching(mask: Array, seeds: Array) -> Array:
    """The face-connected parts of a mask that overlap the `seeds` mask."""
    parts, count = cc3d.connected_components(mask, connectivity=6, return_N=True)
    wanted = np.zeros(count + 1, bool)
    wanted[parts[seeds]] = True
    wanted[0] = False
    return wanted.take(parts)


def fill_holes(mask: Array) -> Array:
    rim = np.ones_like(mask)
    rim[1:-1, 1:-1, 1:-1] = False
    return ~parts_touching(~mask, rim)


def mask_of(indices: Array, shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    mask[*indices.T] = True
    return mask


def distance_to(targets: Array, points: Array) -> Array:
    """The distance (N,) from each point (N, 3) to the nearest target (M, 3), to within a cell."""
    if not len(targets):
        return np.full(len(points), np.inf, np.float32)
    cell = 3.0
    while len(kept := np.unique(targets // cell @ _CELL_KEYS, return_index=True)[1]) > 300:
        cell *= 1.3
    middle = targets.mean(0)
    near = torch.from_numpy(targets[kept] - middle).float()
    offsets, squares = torch.from_numpy(points - middle).float(), near.square().sum(1)[:, None]
    least = [torch.addmm(squares, near, chunk.T, alpha=-2).amin(0) for chunk in offsets.split(1024)]
    return torch.cat(least).add_(offsets.square().sum(1)).clamp_(min=0).sqrt_().numpy()


def sketched(measure: Callable[[Array], Array], grid: Grid) -> Array:
    """A volume of a `measure` of points (N, 3) that varies slowly, from a few of its voxels."""
    if math.prod(grid.shape) <= _SKETCH_VOXELS:
        return measure(grid.to_world(np.indices(grid.shape).reshape(3, -1).T)).reshape(grid.shape)
    lattice = Grid(tuple(size // 2 + 1 for size in grid.shape), grid.crop(LATTICE).affine)
    return doubled(sketched(measure, lattice), grid.shape)


def thinned(mask: Array) -> Array:
    """One voxel in `THINNING`, evenly spread. Scaled by that and blurred, they stand for all."""
    kept = np.zeros_like(mask)
    kept[LATTICE], kept[1::2, 1::2, 1::2] = mask[LATTICE], mask[1::2, 1::2, 1::2]
    return kept


def choose(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """At most `count` of the rows, at random."""
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]


def with_neighbours(points: Array) -> Array:
    """A few clicks (N, 3) are too little to learn from, and stand for their neighbours too."""
    around = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    return points if len(points) > 5 else (points[:, None] + 1.2 * around).reshape(-1, 3)
