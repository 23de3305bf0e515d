"""Group a mask into lesions, by the rule of BraTS 2023's lesion-wise scores."""

import cc3d
import numpy as np
from scipy import ndimage

from gliomark.cases.geometry import Array, Grid

MARGIN_MM = 3
SMALLEST_ML = 0.05


def lesion_zones(mask: Array, grid: Grid) -> Array:
    """Each lesion with a margin, numbered from 1. Parts whose margins touch are one lesion."""
    steps = np.round(MARGIN_MM / grid.spacing)
    neighbours = ndimage.generate_binary_structure(3, 2)
    for step in range(int(steps.max())):
        growing = tuple(slice(None) if step < count else slice(1, 2) for count in steps)
        mask = ndimage.binary_dilation(mask, neighbours[growing])
    return np.asarray(cc3d.connected_components(mask, connectivity=26))


def margin_voxels(grid: Grid) -> int:
    """How far `lesion_zones` can reach beyond a mask."""
    return int(np.round(MARGIN_MM / grid.spacing).max())
