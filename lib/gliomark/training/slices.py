"""The 2D slices that the multi-stream U-Net trains on, and their augmentation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from nibabel.affines import from_matvec
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.normalise import AIR
from gliomark.evaluation.confusion import SLICE_SIZE
from gliomark.evaluation.slices import paper_slices
from gliomark.marks import weak
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.regions import Region
from gliomark.segmentation.from_marks import checked_weak_labels
from gliomark.training.examples import Example
from gliomark.training.patches import Batch

type Plane = tuple[Array, Array]
"""An image (H, W, 4) and its region codes (H, W)."""


@dataclass(frozen=True, eq=False)
class Slices:
    """A case's chosen slices, and a 3D target from which others can be cut."""

    case: Case
    chosen: list[Plane]
    target: Array

    @classmethod
    def from_label(cls, example: Example, count: int) -> Self:
        case, target = example.case, example.target
        places = paper_slices(target != Region.BACKGROUND, case.working.spacing, count)
        return cls(case, [_cut(case, target, axis, index) for axis, index in places], target)

    @classmethod
    def from_ellipses(cls, example: Example, count: int, inner: float, outer: float) -> Self:
        """The slices that were drawn on: all of them, or those with the largest ellipses."""
        example = replace(example, label=None)
        case, marks = example.case, example.marks
        drawn = checked_weak_labels(
            case, marks, case.working, example.growth, inner=inner, outer=outer
        )
        codes = np.array([0, Region.WHOLE_TUMOR, Region.BACKGROUND], np.uint8)[drawn]
        largest_first = sorted(marks.ellipses, key=lambda ellipse: -ellipse.radii.prod())
        planes = weak.group_by_slice(largest_first, case.working)[:count]
        return cls(case, [_cut_along(case, codes, plane[0]) for plane in planes], example.target)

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
    """Flips, a shear of 0.2° and 10% of zoom. `strong` adds rotation, zoom and contrast."""
    images = (
        torch.from_numpy(np.stack([image for image, _ in planes])).to(device).float().movedim(3, 1)
    )
    codes = torch.from_numpy(np.stack([codes for _, codes in planes])).to(device)
    count = len(planes)
    zoom = rng.uniform(0.9, 1.1, (count, 2)) * rng.choice([-1, 1], (count, 2))
    angle = np.zeros(count)
    if strong:
        zoom *= np.exp(rng.uniform(-0.1, 0.35, (count, 1)))
        angle = rng.normal(0, 0.2, count)
    shear = angle + np.radians(rng.uniform(-0.2, 0.2, count))
    matrices = np.array(
        [[np.cos(angle), -np.sin(shear)], [np.sin(angle), np.cos(shear)]]
    ).transpose(2, 0, 1)
    theta = images.new_tensor(np.pad(matrices * zoom[:, None], [(0, 0), (0, 0), (0, 1)]))
    grid = affine_grid(theta, list(images.shape), align_corners=False)
    images = grid_sample(images.contiguous(), grid, "bilinear", "border", align_corners=False)
    codes = grid_sample(codes[:, None].float(), grid, "nearest", "border", align_corners=False)
    return _vary(images, rng) if strong else images, codes[:, 0].byte()


def _vary(images: Tensor, rng: np.random.Generator) -> Tensor:
    shape = (len(images), 4, 1, 1)
    present = images.abs().amax((2, 3), keepdim=True) > 0
    kept = present & images.new_tensor(rng.random(shape) > 0.07, dtype=torch.bool)
    kept |= present & ~kept.any(1, keepdim=True)
    gain, shift = (
        images.new_tensor(np.exp(rng.normal(0, 0.2, shape))),
        images.new_tensor(rng.normal(0, 0.2, shape)),
    )
    return torch.where(images > AIR + 0.01, (images * gain + shift).clamp_(min=AIR), images) * kept


def _air(case: Case) -> Array:
    return np.asarray(AIR * case.present, np.float16)


def _cut(case: Case, codes: Array, axis: int, index: int) -> Plane:
    """A slice of the working grid, padded or cropped round its middle."""
    image, target = np.moveaxis(case.image, axis, 0)[index], np.moveaxis(codes, axis, 0)[index]
    fitted = np.tile(_air(case), (SLICE_SIZE, SLICE_SIZE, 1))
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
    raised = np.moveaxis(case.image.astype(np.float32) - _air(case), 3, 0)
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
    return (image + _air(case)).astype(np.float16), labels[..., 0]
