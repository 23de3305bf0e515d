"""Blurring, shrinking and enlarging volumes, one axis at a time.

On volumes of a lesion's size, that is several times as fast as SciPy's filters or torch's pooling
and interpolation.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from gliomark.cases.geometry import Array


def along_axes(volumes: Tensor, matrices: Iterable[Tensor]) -> Tensor:
    """Finite volumes (..., X, Y, Z), through a matrix (new size, old size) for each axis."""
    x, y, z = matrices
    volumes = y @ (volumes @ z.T)
    return torch.unflatten(x @ volumes.flatten(-2), -1, volumes.shape[-2:])


def smooth(scores: Array, sigma: float) -> Array:
    """A Gaussian blur of (X, Y, Z), as float32."""
    volume = torch.from_numpy(np.ascontiguousarray(scores, np.float32))
    return along_axes(volume, [_blurring(size, sigma) for size in scores.shape]).numpy()


def doubled(lattice: Array, shape: tuple[int, ...]) -> Array:
    """A volume of this shape, by linear interpolation from its `[::2, ::2, ::2]`."""
    volume = torch.from_numpy(np.ascontiguousarray(lattice, np.float32))
    return along_axes(volume, map(doubling, lattice.shape, shape)).numpy()


def averaged(volume: Tensor, step: int) -> Tensor:
    """The float32 means of blocks of `step`³ voxels of (X, Y, Z, ...). The last may be partial."""
    for axis in range(3):
        lines = volume.movedim(axis, 0)
        sums = lines[::step].to(torch.float32, copy=True)
        for first in range(1, step):
            sums[: len(lines[first::step])] += lines[first::step]
        sums[-1] *= step / (len(lines) % step or step)
        volume = sums.movedim(0, axis)
    return volume.div_(step**3).contiguous()


@lru_cache(256)
def doubling(count: int, size: int, first: float = 0) -> Tensor:
    """(size, count): linear interpolation between every second place, from `first` on."""
    places = ((torch.arange(size) - first) / 2).clamp(0, count - 1)
    return (1 - (places[:, None] - torch.arange(count)).abs()).clamp(min=0)


@lru_cache(256)
def _blurring(size: int, sigma: float) -> Tensor:
    unit = np.eye(size, dtype=np.float32)
    return torch.from_numpy(ndimage.gaussian_filter1d(unit, sigma, axis=0, truncate=2))
