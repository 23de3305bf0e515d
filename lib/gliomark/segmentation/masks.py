"""Small operations on masks and score maps."""

from collections.abc import Callable

import cc3d
import numpy as np
import torch
from scipy import ndimage

from gliomark.cases.geometry import Array

_CELL_KEYS = np.array([2.0**32, 2.0**16, 1])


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


def smooth(scores: Array, sigma: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(scores, sigma, truncate=2))


def parts_touching(mask: Array, seeds: Array) -> Array:
    """The face-connected parts of a mask that overlap the `seeds` mask."""
    parts, count = cc3d.connected_components(mask, connectivity=6, return_N=True)
    wanted = np.zeros(count + 1, bool)
    wanted[parts[seeds]] = True
    wanted[0] = False
    return np.asarray(wanted[parts])


def fill_holes(mask: Array) -> Array:
    rim = np.ones_like(mask)
    rim[1:-1, 1:-1, 1:-1] = False
    return ~parts_touching(~mask, rim)


def indices_of(mask: Array) -> Array:
    """`np.argwhere`, which is several times slower on a volume."""
    return np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), axis=1)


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


def by_cell(measure: Callable[[Array], Array], points: Array, cell_mm: float) -> Array:
    """`measure` of points (N, 3), taken only at the middles of the cells that they lie in."""
    low = np.array([column.min() for column in points.T])
    cells = ((points - low) / cell_mm).astype(np.intp).T
    shape = [int(column.max()) + 1 for column in cells]
    places, used = np.ravel_multi_index(tuple(cells), shape), np.zeros(shape, bool)
    used.ravel()[places] = True
    values = np.empty(used.shape, np.float32)
    values[used] = measure(low + cell_mm * (indices_of(used) + 0.4))
    return np.asarray(values.take(places))


def choose(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """At most `count` of the rows, at random."""
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]


def with_neighbours(points: Array) -> Array:
    """A few clicks (N, 3) are too little to learn from, and stand for their neighbours too."""
    around = np.indices((3, 3, 3)).reshape(3, -1).T - 1
    return points if len(points) > 5 else (points[:, None] + 1.2 * around).reshape(-1, 3)
