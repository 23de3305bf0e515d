"""Remove the slow change of brightness that a scanner's coils cause."""

import numpy as np
import SimpleITK as sitk  # noqa: N813

from gliomark.cases.geometry import Array, Grid, resample
from gliomark.preparation.itk import grid_of, to_itk, voxels_of

_STEP = 4


def without_bias(voxels: Array, brain: Array, grid: Grid) -> Array:
    """A scan (X, Y, Z) on a 1 mm grid, divided by the field that N4 finds within the brain."""
    lattice = (slice(None, None, _STEP),) * 3
    few, usable = voxels[lattice], brain[lattice] & (voxels[lattice] > 0)
    small = to_itk(few, grid.crop(lattice))
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    # One level, so one cubic across the brain: a finer field would flatten a large tumour too.
    n4.SetMaximumNumberOfIterations([40])
    n4.Execute(small, to_itk(usable, grid.crop(lattice)) > 0)
    logarithm = voxels_of(n4.GetLogBiasFieldAsImage(small))
    logarithm = logarithm - logarithm[usable].mean()
    return np.asarray(voxels / np.exp(resample(logarithm, grid_of(small), grid, linear=True)))
