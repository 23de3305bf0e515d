"""Weak foreground and background labels, in the planes where ellipses were drawn."""

from collections.abc import Sequence

import numpy as np

from gliomark.cases.geometry import Array, Grid
from gliomark.marks.ellipse import Ellipse

UNKNOWN, FOREGROUND, BACKGROUND = 0, 1, 2
INNER, OUTER = 0.9, 1.2


def weak_labels(
    ellipses: Sequence[Ellipse], grid: Grid, inner: float = INNER, outer: float = OUTER
) -> Array:
    """A uint8 map: foreground inside any shrunken ellipse, and background outside every enlarged
    ellipse of a plane. The rest is unknown, as is a voxel on which two planes disagree.
    """
    votes = np.zeros(grid.shape, np.uint8, order="F")
    for drawn in group_by_slice(ellipses, grid):
        indices = plane_voxels(drawn[0], grid)
        points = grid.to_world(indices)
        scale = np.min([ellipse.locate(points)[0] for ellipse in drawn], axis=0)
        votes[*indices[scale <= inner].T] |= FOREGROUND
        votes[*indices[scale > outer].T] |= BACKGROUND
    votes[votes == FOREGROUND | BACKGROUND] = UNKNOWN
    return votes


def group_by_slice(ellipses: Sequence[Ellipse], grid: Grid) -> list[list[Ellipse]]:
    groups: list[list[Ellipse]] = []
    for ellipse in ellipses:
        group = next((held for held in groups if _share_slice(held[0], ellipse, grid)), None)
        if group is None:
            groups.append(group := [])
        group.append(ellipse)
    return groups


def plane_voxels(ellipse: Ellipse, grid: Grid) -> Array:
    """Indices (N, 3) of a sheet, one voxel thick, along an ellipse's plane across the grid."""
    slope = ellipse.normal @ grid.affine[:3, :3]
    through = int(np.abs(slope).argmax())
    sheet = np.indices([1 if a == through else n for a, n in enumerate(grid.shape)], dtype=float)
    indices = sheet.reshape(3, -1).T
    indices[:, through] = (grid.to_voxel(ellipse.center) - indices) @ slope / slope[through]
    # Rounding is done in canonical order, so that a plane half-way between two slices picks the
    # same one however the scan is stored.
    canonical = grid.canonical()
    return grid.nearest(canonical.to_world(canonical.nearest(grid.to_world(indices))[0]))[0]


def _share_slice(first: Ellipse, second: Ellipse, grid: Grid) -> bool:
    thickness = np.abs(first.normal @ grid.affine[:3, :3]).max()
    return bool(np.abs(first.locate(second.outline(8))[1]).max() < 0.5 * thickness)
