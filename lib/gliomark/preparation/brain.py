"""Find the brain in a scan of a whole head, with deepbet's network (Fisch et al. 2024, MIT)."""

import warnings
from functools import cache
from importlib.metadata import distribution
from typing import Any

import cc3d
import numpy as np
import SimpleITK as sitk  # noqa: N813
import torch
from nibabel.affines import from_matvec
from scipy import ndimage

from gliomark.cases.geometry import Array, Grid
from gliomark.preparation.itk import coarsened, grid_of, sample, to_itk, voxels_of

_SIZE = 128
_CRANIUM_MM = 16
# The network was trained on scans of about this extent, squeezed into a cube.
_EXTENT_MM = np.array([192, 240, 240])


def view_of(scan: sitk.Image) -> Grid:
    """The grid on which the network sees a head: upright, and reaching down from the crown."""
    small = coarsened(scan, 4)
    voxels = voxels_of(small)
    points = grid_of(small).to_world(np.argwhere(voxels > voxels.mean()))
    crown = np.percentile(points[:, 2], 99.8)
    middle = points[points[:, 2] > crown - 100].mean(axis=0)
    middle[2] = crown - 90
    step = _EXTENT_MM / _SIZE
    return Grid((_SIZE,) * 3, from_matvec(np.diag(step), middle - _EXTENT_MM / 2))


def brain_chance(scan: sitk.Image, view: Grid, to_scan: Array | None = None) -> Array:
    """How likely each voxel of `view` is to be brain."""
    voxels = voxels_of(sample(scan, view, to_scan))
    low, high = np.quantile(voxels[::2, ::2, ::2], (0.005, 0.995))
    scaled = torch.from_numpy(np.ascontiguousarray(voxels.clip(low, high), np.float32))
    scaled = 0.449 + 0.226 * (scaled - scaled.mean()) / (scaled.std() + 1e-9)
    with torch.no_grad():
        return np.asarray(_network()(scaled[None, None])[0, 1])


def whole(chance: Array, view: Grid) -> sitk.Image:
    """A mask of one piece with no holes, smoothed so that it can be sampled at any size."""
    mask = ndimage.binary_fill_holes(cc3d.largest_k(chance > 0.5, 1))
    return to_itk(ndimage.gaussian_filter(mask.astype(np.float32), 0.8), view)


def cranium(chance: Array, view: Grid) -> sitk.Image:
    """A mask of what moves with the brain: itself, the skull and the scalp."""
    grid = view.crop(lattice := (slice(None, None, 2),) * 3)
    distance = ndimage.distance_transform_edt(chance[lattice] < 0.5, grid.spacing)
    return to_itk(distance, grid) < _CRANIUM_MM  # type: ignore[no-any-return]


@cache
def _network() -> Any:
    # Only the weights are used, since deepbet's own code imports packages that need a compiler.
    path = distribution("deepbet").locate_file("data/models/bbox_model.pt")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return torch.jit.load(str(path), map_location="cpu").eval()
