"""Mend the NaN voxels that a division or a resampling leaves in a head."""

import cc3d
import numpy as np

from gliomark.cases.geometry import Array

# A larger gap is taken for what is outside the head.
_LARGEST_HOLE = 1000
_FACES = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])


def without_holes(scan: Array) -> Array:
    """Small gaps take their neighbours' median, from the rim inwards. They would count as air."""
    if scan.dtype.kind != "f" or (finite := np.isfinite(scan)).all():
        return scan
    gaps = cc3d.connected_components(np.ascontiguousarray(~finite), connectivity=6)
    is_hole = np.bincount(gaps.ravel()) <= _LARGEST_HOLE
    is_hole[0] = False
    holes, scan = np.argwhere(is_hole[gaps]), np.where(finite, scan, np.nan)
    while len(holes) and finite.any():
        around = scan[*(holes[:, None] + _FACES).clip(0, np.array(scan.shape) - 1).T]
        known = np.isfinite(around).sum(axis=0)
        # NaN sorts last. One of the values is taken, since a mean of air and tissue is neither.
        scan[*holes.T] = np.sort(around, axis=0)[known // 2, np.arange(len(holes))]
        holes = holes[known == 0]
    return scan
