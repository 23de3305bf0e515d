"""How far apart the surfaces of two masks lie."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from gliomark.cases.geometry import Array, Grid, bounding_box

TOLERANCE_MM = 1.0
MISSED_MM = 374.0
"""BraTS's HD95 of a region that one side lacks: the diagonal of its scans."""


class SurfaceScores(NamedTuple):
    hd95: float
    surface_dice: float


def surface_scores(
    result: Array, reference: Array, grid: Grid, tolerance_mm: float = TOLERANCE_MM
) -> SurfaceScores:
    """The larger of the two directions' 95th percentiles, and the share within the tolerance."""
    ours, theirs = _surface(result, grid), _surface(reference, grid)
    if not len(ours) or not len(theirs):
        return SurfaceScores(MISSED_MM, 0) if len(ours) or len(theirs) else SurfaceScores(0, 1)
    distances = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    # Headers hold float32, so neighbours at 1 mm may be a hair further apart than that.
    near = np.concatenate(distances) <= tolerance_mm + 1e-4
    return SurfaceScores(max(float(np.percentile(d, 95)) for d in distances), float(near.mean()))


def _surface(mask: Array, grid: Grid) -> Array:
    """The centres (N, 3) of the voxels that have a face to the outside."""
    if not mask.any():
        return np.empty((0, 3))
    part = mask[box := bounding_box(mask)]
    return grid.crop(box).to_world(np.argwhere(part & ~ndimage.binary_erosion(part)))
