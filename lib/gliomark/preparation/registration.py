"""Rigid registration by mutual information."""

import numpy as np
import SimpleITK as sitk  # noqa: N813
from nibabel.affines import from_matvec
from scipy import ndimage

from gliomark.cases.geometry import Array
from gliomark.errors import InputError
from gliomark.preparation.itk import coarsened, grid_of, voxels_of

# For each level: the size of a voxel, the first step and the last, all in mm.
_LEVELS = ((6, 4, 0.2), (3, 1, 0.05), (1.5, 0.4, 0.01))
_SAMPLES = 20_000


def register(
    fixed: sitk.Image, moving: sitk.Image, region: sitk.Image | None = None, levels: int = 3
) -> Array:
    """(4, 4): from a place in `fixed` to the same anatomy in `moving`.

    The finer levels look only at a `region`, because the jaw and neck move by themselves.
    """
    middle = _middle(fixed)
    # A scanner's own positions are nearly right, unless the patient left the table in between.
    offsets = (np.zeros(3), _middle(moving) - middle)
    starts = [sitk.Euler3DTransform(middle.tolist(), 0, 0, 0, at.tolist()) for at in offsets]
    for number, level in enumerate(_LEVELS[:levels]):
        pair = [_prepared(image, level[0]) for image in (fixed, moving)]
        mask = region if number else None
        costs = [_optimise(pair[0], pair[1], mask, start, level) for start in starts]
        if not np.isfinite(min(costs)):
            raise InputError("the scans have too little in common to be registered")
        starts = [starts[int(np.argmin(costs))]]
    (found,) = starts
    turn = np.reshape(found.GetMatrix(), (3, 3))
    return np.asarray(from_matvec(turn, found.TransformPoint((0.0, 0.0, 0.0))))


def _prepared(image: sitk.Image, mm: float) -> sitk.Image:
    """Coarser, and without the few brightest voxels, which would take up most of the histogram."""
    image = coarsened(image, mm)
    low, high = np.percentile(voxels_of(image), (0, 99.7))
    return sitk.Clamp(image, sitk.sitkFloat32, float(low), float(high))  # type: ignore[no-any-return]


def _middle(image: sitk.Image) -> Array:
    small = coarsened(image, 4)
    voxels = voxels_of(small)
    return grid_of(small).to_world(ndimage.center_of_mass(voxels > voxels.mean()))


def _optimise(
    fixed: sitk.Image,
    moving: sitk.Image,
    mask: sitk.Image | None,
    transform: sitk.Euler3DTransform,
    level: tuple[float, float, float],
) -> float:
    """Improve the transform in place, and return its cost."""
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    count = float(fixed.GetNumberOfPixels())
    if mask is not None:
        method.SetMetricFixedMask(mask)
        count = voxels_of(mask).sum() * grid_of(mask).voxel_ml / grid_of(fixed).voxel_ml
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(_SAMPLES / count, 1), 1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(level[1], level[2], 100, 0.6, 1e-9)
    # A turn of one radian moves the cortex by about 60 mm.
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # The images do not overlap from this start.
        return np.inf
    return float(method.GetMetricValue())
