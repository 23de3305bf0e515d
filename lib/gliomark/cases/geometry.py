"""Voxel grids, and the only conversions between voxel indices and the world (RAS, mm)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from gliomark.errors import InputError

type Array = NDArray[Any]
type Box = tuple[slice, ...]

LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
# Headers hold positions as float32, so a voxel centre is only known to about this many voxels.
_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """The place of every voxel: `affine` (4, 4) takes indices to RAS millimetres."""

    shape: tuple[int, ...]
    affine: Array

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or abs(np.linalg.det(self.affine)) < 1e-9:
            raise InputError("its header gives no usable voxel size or orientation")

    def __str__(self) -> str:
        size = "×".join(map(str, self.shape))
        spacing = "×".join(f"{step:.3g}" for step in self.spacing)
        origin = ", ".join(f"{value:.1f}" for value in self.affine[:3, 3])
        return f"{size} voxels of {spacing} mm from ({origin})"

    @property
    def spacing(self) -> Array:
        return np.asarray(voxel_sizes(self.affine))

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine))) / 1000

    def to_world(self, indices: ArrayLike) -> Array:
        """Indices (..., 3) as positions (..., 3)."""
        return np.asarray(apply_affine(self.affine, indices))

    def to_voxel(self, points: ArrayLike) -> Array:
        """Positions (..., 3) as fractional indices (..., 3)."""
        return np.asarray(apply_affine(np.linalg.inv(self.affine), points))

    def nearest(self, points: ArrayLike) -> tuple[Array, Array]:
        """Indices (M, 3) of the points (N, 3) that lie on the grid, and which (N,) those are."""
        indices = _round(self.to_voxel(points))
        # Unsigned, a negative index is too large.
        x, y, z = np.moveaxis(indices.view(np.uint64) < np.array(self.shape, np.uint64), -1, 0)
        inside = np.asarray(x & y & z)
        return (indices if inside.ndim and inside.all() else indices[inside]), inside

    def axial_slice(self, point: ArrayLike) -> dict[str, int]:
        """The `axis` that runs most nearly from foot to head, and a point's `index` along it."""
        axis = int(np.flatnonzero(io_orientation(self.affine)[:, 0] == 2)[0])
        return {"axis": axis, "index": int(_round(self.to_voxel(point))[axis])}

    def box_around(self, points: ArrayLike, margin_mm: float = 0) -> Box:
        """The part of the grid that holds the points (N, 3) and a margin; it may be empty."""
        indices, margin = self.to_voxel(points), margin_mm / self.spacing
        low = np.clip(_round(indices.min(0) - margin), 0, self.shape)
        high = np.clip(_round(indices.max(0) + margin) + 1, 0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))

    def crop(self, box: Box) -> Self:
        """The grid of `array[box]`, steps included."""
        ranges = [range(size)[part] for size, part in zip(self.shape, box, strict=True)]
        selection = from_matvec(np.diag([r.step for r in ranges]), [r.start for r in ranges])
        return type(self)(tuple(map(len, ranges)), self.affine @ selection)

    def pooled(self, step: int) -> Self:
        """The grid of blocks of `step`³ voxels. The last blocks may be partial."""
        blocks = from_matvec(np.eye(3) * step, np.full(3, (step - 1) / 2))
        return type(self)(tuple(-(-size // step) for size in self.shape), self.affine @ blocks)

    def canonical(self) -> Self:
        """The same voxels, with axes swapped and flipped to run right, anterior and superior."""
        orientation = io_orientation(self.affine)
        shape = tuple(self.shape[axis] for axis in np.argsort(orientation[:, 0]))
        return type(self)(shape, self.affine @ inv_ornt_aff(orientation, self.shape))

    def at_one_millimetre(self) -> Self:
        """The same extent in voxels of 1 mm. An axis that is within 10% of that stays as it is."""
        step = np.where(np.abs(self.spacing - 1) <= 0.1, 1, 1 / self.spacing)
        first = np.maximum(step - 1, 0) / 2
        counts = np.floor((np.array(self.shape) - 1 - first) / step + _TOLERANCE) + 1
        shape = tuple(max(int(count), 1) for count in counts)
        return type(self)(shape, self.affine @ from_matvec(np.diag(step), first))

    def has_same_voxels(self, other: Self) -> bool:
        """Whether the two grids differ at most in the order and direction of their axes."""
        ours, theirs = self.canonical(), other.canonical()
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * ours.shape
        drift = np.abs(theirs.to_voxel(ours.to_world(corners)) - corners).max()
        return ours.shape == theirs.shape and bool(drift < 0.1)


def as_canonical(array: Array, grid: Grid) -> Array:
    """A view of an array (X, Y, Z) on `grid.canonical()`."""
    return np.asarray(apply_orientation(array, io_orientation(grid.affine)))


def bounding_box(mask: Array, margin: int = 0) -> Box:
    """The smallest box that holds every true voxel and a margin. Empty if there are none."""
    # Reducing along the outermost axis in memory, and with no cast, is ten times as fast.
    order = np.argsort(mask.strides)[::-1]
    values = (mask if mask.dtype.kind in "bu" else mask != 0).transpose(*order)
    values = values.view(np.uint8) if values.dtype.kind == "b" else values
    plane = values.max(axis=0, initial=0)
    lines = values.max(axis=(1, 2), initial=0), plane.any(1), plane.any(0)
    hits = [np.flatnonzero(lines[place]) for place in np.argsort(order)]
    return tuple(
        slice(max(int(hit[0]) - margin, 0), min(int(hit[-1]) + 1 + margin, size))
        if hit.size
        else slice(0, 0)
        for hit, size in zip(hits, mask.shape, strict=True)
    )


def indices_of(mask: Array) -> Array:
    """`np.argwhere`, which is several times slower on a volume."""
    rest, indices = np.flatnonzero(mask), []
    for size in mask.shape[:0:-1]:
        whole = rest // size  # Unlike the remainder, this is vectorised.
        indices.append(rest - whole * size)
        rest = whole
    return np.array([rest, *indices[::-1]]).T


def repeated(cells: Array, shape: tuple[int, ...]) -> Array:
    """A volume of this shape, in which each cell covers 2×2×2 voxels."""
    return np.asarray(cells.repeat(2, 2).repeat(2, 1).repeat(2, 0)[tuple(map(slice, shape))])


def resample(array: Array, source: Grid, target: Grid, *, linear: bool = False) -> Array:
    """An array (X, Y, Z) on another grid: zero outside, nearest voxel unless `linear`."""
    mapping = np.linalg.solve(source.affine, target.affine)
    matrix, offset = mapping[:3, :3], mapping[:3, 3]
    coupled = np.abs(matrix) * target.shape > 10 * _TOLERANCE
    if coupled.sum() != 3:
        return np.asarray(
            ndimage.affine_transform(
                array, matrix, offset, target.shape, order=int(linear), mode="grid-constant"
            )
        )

    # Parallel axes, as nearly always: one pass along each is far faster than the general case.
    axes = coupled.argmax(axis=0)
    array = array.transpose(axes)
    filled = []
    for axis, source_axis in enumerate(axes):
        at = offset[source_axis] + matrix[source_axis, axis] * np.arange(target.shape[axis])
        inside = np.flatnonzero((_round(at) >= 0) & (_round(at) < array.shape[axis]))
        if not inside.size:
            return np.zeros(target.shape, array.dtype)
        filled.append(slice(inside[0], inside[-1] + 1))
        array = _sample_axis(array, axis, at[inside], linear=linear)
    result = np.zeros_like(array, shape=target.shape)
    result[tuple(filled)] = array
    return result


def _sample_axis(array: Array, axis: int, at: Array, *, linear: bool) -> Array:
    lines = np.moveaxis(array, axis, 0)
    nearest = _round(at)
    if linear and np.abs(at - nearest).max() > _TOLERANCE:
        at = at.clip(0, len(lines) - 1)
        below = at.astype(int)
        share = (at - below).astype(np.float32)[:, None, None]
        lines = lines[below] * (1 - share) + lines[np.minimum(below + 1, len(lines) - 1)] * share
    elif (np.diff(nearest) == 1).all():
        lines = lines[nearest[0] : nearest[-1] + 1]
    elif (np.diff(nearest) == -1).all():
        lines = lines[nearest[-1] : nearest[0] + 1][::-1]
    else:
        lines = lines[nearest]
    return np.moveaxis(lines, 0, axis)


def _round(indices: Array) -> Array:
    """Halves go up, whichever way the header's rounding pushed them."""
    return np.asarray(np.floor(indices.clip(-1e9, 1e9) + 0.5 + _TOLERANCE), np.int64)
