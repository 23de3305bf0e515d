"""The 2D slices that the multi-stream U-Net trains on, and their augmentation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from nibabel.affines import from_matvec
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.normalise import AIR
from gliomark.evaluation.confusion import SLICE_SIZE
from gliomark.evaluation.slices import paper_slices
from gliomark.marks import weak
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.regions import Region
from gliomark.training.engine import Batch
from gliomark.training.examples import Example
from gliomark.training.targets import target_of_marks

type Plane = tuple[Array, Array]
"""An image (H, W, 5), whose last channel is the asymmetry, and its region codes (H, W)."""

_CROP = 96


@dataclass(frozen=True, eq=False)
class Slices:
    """A case's chosen slices, and a 3D target from which others can be cut."""

    case: Case
    chosen: list[Plane]
    target: Array

    @classmethod
    def from_label(cls, example: Example, count: int) -> Self:
        case, target = example.case, example.target.codes
        places = paper_slices(target != Region.BACKGROUND, case.working.spacing, count)
        return cls(case, [_cut(case, target, axis, index) for axis, index in places], target)

    @classmethod
    def from_ellipses(cls, example: Example, count: int, inner: float, outer: float) -> Self:
        """The slices that were drawn on: all of them, or those with the largest ellipses."""
        case, marks = example.case, example.marks
        target = target_of_marks(case, marks, None, inner=inner, outer=outer)
        codes = np.array([0, Region.WHOLE_TUMOR, Region.BACKGROUND], np.uint8)[target.drawn]
        largest_first = sorted(marks.ellipses, key=lambda ellipse: -ellipse.radii.prod())
        planes = weak.group_by_slice(largest_first, case.working)[:count]
        return cls(case, [_cut_along(case, codes, plane[0]) for plane in planes], target.codes)

    def draw(self, elsewhere: float, rng: np.random.Generator) -> Plane:
        """A chosen slice or, with probability `elsewhere`, any slice: half of those near tumour."""
        if rng.random() >= elsewhere:
            return self.chosen[rng.integers(len(self.chosen))]
        axis, tries = int(rng.integers(3)), 4 if rng.random() < 0.5 else 1
        for index in rng.integers(self.target.shape[axis], size=tries):
            if (np.moveaxis(self.target, axis, 0)[index] % Region.BACKGROUND).any():
                break
        return _cut(self.case, self.target, axis, int(index))


def augment(
    planes: list[Plane], rng: np.random.Generator, device: torch.device, *, strong: bool
) -> Batch:
    """Flips, a shear of 0.2° and 10% of zoom. `strong` adds crops, rotation and contrast."""
    images = (
        torch.from_numpy(np.stack([image for image, _ in planes])).to(device).float().movedim(3, 1)
    )
    codes = torch.from_numpy(np.stack([codes for _, codes in planes])).to(device)
    count = len(planes)
    zoom = rng.uniform(0.9, 1.1, (count, 2)) * rng.choice([-1, 1], (count, 2))
    angle, centres, size = np.zeros(count), np.zeros((count, 2)), SLICE_SIZE
    if strong:
        size, centres = _CROP, np.array([_crop_centre(plane, rng) for plane in planes])
        zoom *= np.exp(rng.uniform(-0.1, 0.6, (count, 1))) * size / SLICE_SIZE
        angle = rng.normal(0, 0.2, count)
    shear = angle + np.radians(rng.uniform(-0.2, 0.2, count))
    matrices = np.array(
        [[np.cos(angle), -np.sin(shear)], [np.sin(angle), np.cos(shear)]]
    ).transpose(2, 0, 1)
    theta = images.new_tensor(np.concatenate([matrices * zoom[:, None], centres[..., None]], 2))
    grid = affine_grid(theta, [count, 5, size, size], align_corners=False)
    images = grid_sample(images.contiguous(), grid, "bilinear", "border", align_corners=False)
    codes = grid_sample(codes[:, None].float(), grid, "nearest", "border", align_corners=False)
    return _vary(images, codes, rng) if strong else images, codes[:, 0].byte()


def _crop_centre(plane: Plane, rng: np.random.Generator) -> Array:
    """In the head, and half the time in the tumour: (column, row), from −1 to 1."""
    image, codes = (array[::4, ::4] for array in plane)
    tumour = np.argwhere(codes % Region.BACKGROUND)
    places = tumour if len(tumour) and rng.random() < 0.5 else np.argwhere(image.min(2) > AIR)
    return 0.8 * (2 * rng.choice(places)[::-1] / len(codes) - 1) if len(places) else np.zeros(2)


def _vary(images: Tensor, codes: Tensor, rng: np.random.Generator) -> Tensor:
    """Other contrasts, fainter lesions and lost sequences."""
    scans, shape = images[:, :4], (len(images), 4, 1, 1)
    present = scans.abs().amax((2, 3), keepdim=True) > 0
    kept = present & images.new_tensor(rng.random(shape) > 0.07, dtype=torch.bool)
    kept |= present & ~kept.any(1, keepdim=True)
    gain, fading, shift = images.new_tensor(
        rng.normal([0, -0.08, 0], [0.2, 0.25, 0.2], (*shape, 3))
    ).unbind(-1)
    # The lesion's border is blurred, so that the change itself draws no outline.
    lesion = avg_pool2d((codes % Region.BACKGROUND > 0).float(), 4)
    lesion = interpolate(lesion, codes.shape[2:], mode="bilinear").mul_(2).clamp_(max=1)
    gain = (gain + lesion * fading).exp_() * kept
    varied = torch.where(scans > AIR + 0.01, (scans * gain + shift).clamp_(min=AIR), scans)
    return torch.cat([varied * kept, images[:, 4:] * gain[:, :1]], dim=1)


def _cut(case: Case, codes: Array, axis: int, index: int) -> Plane:
    """A slice of the working grid, padded or cropped round its middle."""
    scans, asymmetry, target = (
        np.moveaxis(array, axis, 0)[index] for array in (case.image, case.asymmetry, codes)
    )
    image = np.dstack([scans, asymmetry])
    fitted = np.tile(np.pad(case.air, (0, 1)).astype(np.float16), (SLICE_SIZE, SLICE_SIZE, 1))
    labelled = np.full((SLICE_SIZE, SLICE_SIZE), Region.BACKGROUND, np.uint8)
    sizes = np.minimum(target.shape, SLICE_SIZE)
    source, place = (
        tuple(
            slice((whole - size) // 2, (whole + size) // 2)
            for whole, size in zip(shape, sizes, strict=True)
        )
        for shape in (target.shape, labelled.shape)
    )
    fitted[place], labelled[place] = image[source], target[source]
    return fitted, labelled


def _cut_along(case: Case, codes: Array, ellipse: Ellipse) -> Plane:
    """The slice that an ellipse was drawn on, which may be oblique."""
    working = case.working
    slope = np.abs(ellipse.normal @ working.affine[:3, :3])
    axis = int(slope.argmax())
    if slope[axis] > 0.9999 * np.linalg.norm(slope):
        return _cut(case, codes, axis, int(working.nearest(ellipse.center[None])[0][0, axis]))
    first = ellipse.semi_axes[0] / np.linalg.norm(ellipse.semi_axes[0])
    axes = np.column_stack([first, np.cross(ellipse.normal, first), ellipse.normal])
    middle = working.to_world(np.array(working.shape) / 2)
    middle -= ellipse.locate(middle)[1] * ellipse.normal
    grid = Grid(
        (SLICE_SIZE, SLICE_SIZE, 1),
        from_matvec(axes, middle - axes @ [SLICE_SIZE / 2, SLICE_SIZE / 2, 0]),
    )
    raised = [*np.moveaxis(case.image - case.air, 3, 0), case.asymmetry.astype(np.float32)]
    image = np.concatenate(
        [resample(channel, working, grid, linear=True) for channel in raised], axis=2
    )
    # The labels lie on a stepped sheet of voxels, which the plane just misses here and there.
    sheets = [
        resample(
            codes, working, replace(grid, affine=grid.affine @ from_matvec(np.eye(3), [0, 0, up]))
        )
        for up in (0, 0.5, -0.5)
    ]
    labels = np.select([sheet != 0 for sheet in sheets], sheets)
    return (image + np.pad(case.air, (0, 1))).astype(np.float16), labels[..., 0]
