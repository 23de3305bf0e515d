"""A real case with a second lesion."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from gliomark import Ellipse


def with_mirrored_lesion(real):
    """The case with a shrunken copy of its lesion in the other hemisphere, on the same slices.

    Returns the case, the copy's mask on the working grid, and an axial ellipse round it.
    """
    case, first = real.case, real.ellipses[0]
    source = case.working.to_voxel(first.center)
    target = np.array([case.head.shape[0] - source[0] + 8, source[1] - 45, source[2]])

    def moved(array):
        return ndimage.affine_transform(array, [1.7] * 3, source - 1.7 * target, order=0)

    mask = moved(real.truth.on(case.working).codes != 0) & case.head
    image = case.image.copy()
    for channel in range(4):
        image[mask, channel] = moved(case.image[..., channel].astype(np.float32))[mask]
    return (
        replace(case, image=image),
        mask,
        Ellipse(case.working.to_world(target), first.semi_axes / 1.7),
    )
