"""How much brighter a voxel is than the same place in the other hemisphere.

Insula, hippocampus and cerebellum can be as bright on FLAIR as a tumour, but on both sides.
"""

import numpy as np
from scipy import ndimage

from gliomark.cases.geometry import Array


def opposite(scan: Array, head: Array) -> Array:
    """The other hemisphere's brightness, for each 2 mm cell of a scan on a working grid."""
    inside, bright = head[::2, ::2, ::2], _brightness(scan)
    # The midline is the plane through the middles of the rows that run from left to right.
    x, lengths = np.arange(len(inside))[:, None, None], inside.sum(axis=0)
    middles = (inside * x).sum(axis=0) / np.maximum(lengths, 1)
    terms = np.stack([np.ones(lengths.shape), *np.indices(lengths.shape)], axis=-1)
    weighted = (terms * lengths[..., None]).reshape(-1, 3)
    midline = terms @ np.linalg.lstsq(weighted, (middles * lengths).ravel())[0]
    across = np.rint(2 * midline - x).astype(int).clip(0, len(inside) - 1)
    # The brightest within 4 mm, since no brain is exactly symmetric.
    return np.asarray(ndimage.maximum_filter(np.take_along_axis(bright, across, axis=0), 5))


def asymmetry(scan: Array, other_side: Array) -> Array:
    """The excess, float16 and never negative, of a scan's 2 mm cells over their `opposite`."""
    return np.asarray((_brightness(scan) - other_side).clip(0), np.float16)


def _brightness(scan: Array) -> Array:
    bright = scan[::2, ::2, ::2].astype(np.float32).clip(0, 6)
    return np.asarray(ndimage.gaussian_filter(bright, 1, truncate=2))
