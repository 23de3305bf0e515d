"""The slices of a scan that the ellipse paper trains and scores on."""

import numpy as np

from gliomark.cases.geometry import Array

_OFFSETS_MM = {9: (-5, 0, 5), 18: (-10, -5, 0, 5, 10, 15)}


def paper_slices(tumour: Array, spacing: Array, count: int = 9) -> list[tuple[int, int]]:
    """As (axis, index): in each view, the slice with the most tumour and its neighbours."""
    slices = set()
    for axis in range(3):
        areas = np.moveaxis(tumour, axis, 0).sum(axis=(1, 2))
        indices = areas.argmax() + np.round(np.array(_OFFSETS_MM[count]) / spacing[axis])
        slices |= {(axis, int(index)) for index in indices if 0 <= index < len(areas)}
    return sorted(slices)
