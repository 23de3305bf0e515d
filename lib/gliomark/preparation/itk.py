"""Volumes as SimpleITK images. They stay in RAS millimetres, which ITK's algorithms don't mind."""

import numpy as np
import SimpleITK as sitk  # noqa: N813
from nibabel.affines import from_matvec

from gliomark.cases.geometry import Array, Grid


def to_itk(voxels: Array, grid: Grid) -> sitk.Image:
    image = sitk.GetImageFromArray(np.ascontiguousarray(voxels.T, np.float32))
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing).ravel().tolist())
    return image


def voxels_of(image: sitk.Image) -> Array:
    return np.asarray(sitk.GetArrayFromImage(image).T)


def grid_of(image: sitk.Image) -> Grid:
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return Grid(image.GetSize(), from_matvec(axes, image.GetOrigin()))


def sample(
    image: sitk.Image, grid: Grid, to_image: Array | None = None, how: int = sitk.sitkLinear
) -> sitk.Image:
    """An image on a grid, whose positions `to_image` (4, 4) takes to the image's. Zero outside."""
    matrix = np.eye(4) if to_image is None else to_image
    return sitk.Resample(
        image,
        list(grid.shape),
        sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist()),
        how,
        grid.affine[:3, 3].tolist(),
        grid.spacing.tolist(),
        (grid.affine[:3, :3] / grid.spacing).ravel().tolist(),
    )


def coarsened(image: sitk.Image, mm: float) -> sitk.Image:
    """Averaged over blocks of about this size, along the image's own axes."""
    factors = [max(round(mm / step), 1) for step in image.GetSpacing()]
    return sitk.BinShrink(image, np.minimum(factors, image.GetSize()).tolist())  # type: ignore[no-any-return]
