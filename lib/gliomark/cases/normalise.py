"""Separate the head from its surroundings, and remove the scanner's intensity scale."""

import numpy as np
from scipy import ndimage

from gliomark.cases.geometry import Array

# In robust standard deviations from the head's median. Air sits at the lower limit.
AIR, BRIGHTEST = -4.0, 12.0


def head_mask(scan: Array) -> Array:
    """The voxels that hold tissue, whether the rest is zero, any constant, NaN or noise."""
    sides = [
        np.moveaxis(scan, axis, 0)[end, ::4, ::4].ravel() for axis in range(3) for end in (0, -1)
    ]
    values, counts = np.unique(np.concatenate(sides), return_counts=True)
    if counts.max() > 0.2 * counts.sum():
        head: Array = scan != values[counts.argmax()]
        return head & np.isfinite(scan) if scan.dtype.kind == "f" else head
    finite = np.isfinite(scan)
    # No masking was done, so the air is noisy. Only what is open to the outside counts as air.
    smooth = ndimage.uniform_filter(np.where(finite, scan, 0).astype(np.float32), 3)
    low, high = np.percentile(smooth[::3, ::3, ::3], (2, 98))
    return np.asarray(finite & ndimage.binary_fill_holes(smooth > low + 0.15 * (high - low)))


def normalise(scan: Array, head: Array) -> Array | None:
    """Centre on the median and scale by the interquartile range, which a lesion barely moves.

    Returns None for a scan with no contrast.
    """
    sample = scan[::2, ::2, ::2][head[::2, ::2, ::2]]
    if not sample.size:
        return None
    low, median, high = np.percentile(sample, (25, 50, 75))
    deviation = (high - low) / 1.349 or sample.std()
    if not deviation > 0:
        return None
    scaled = np.subtract(scan, median, dtype=np.float32)
    scaled /= np.float32(deviation)
    np.copyto(scaled.clip(AIR, BRIGHTEST, out=scaled), AIR, where=~head)
    return np.asarray(scaled)
