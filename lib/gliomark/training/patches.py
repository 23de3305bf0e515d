"""Random, augmented 3D patches of training cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import interpolate

from gliomark.cases.geometry import Array
from gliomark.cases.normalise import AIR
from gliomark.marks.regions import Region
from gliomark.training.examples import Example

type Batch = tuple[Tensor, Tensor]
"""Images (B, 4, ...) and region codes (B, ...)."""


@dataclass(frozen=True, eq=False)
class Volume:
    """A case on the training device, with a border of air, and places to centre patches on."""

    image: Tensor
    """(X, Y, Z) int64: a voxel's four float16 values as one number, to be fetched at once."""
    target: Tensor
    present: Tensor
    tumour: Array
    head: Array
    asymmetry: Tensor | None
    """If present, patches have it as a fifth channel."""

    @classmethod
    def of(cls, example: Example, device: torch.device, *, asymmetry: bool = False) -> Self:
        case, target = example.case, example.target
        image = np.empty((*np.add(target.shape, 2), 4), np.float16)
        image[:] = AIR * case.present
        image[1:-1, 1:-1, 1:-1] = case.image
        coarse = target[::3, ::3, ::3]
        return cls(
            torch.from_numpy(image).to(device).view(torch.int64)[..., 0],
            torch.from_numpy(np.pad(target, 1, constant_values=Region.BACKGROUND)).to(device),
            torch.from_numpy(case.present).to(device),
            3 * np.argwhere((coarse != 0) & (coarse != Region.BACKGROUND)) + 1,
            3 * np.argwhere(case.head[::3, ::3, ::3]) + 1,
            torch.from_numpy(np.pad(case.asymmetry, 1)).to(device) if asymmetry else None,
        )


def sample_patches(volumes: list[Volume], size: int, rng: np.random.Generator) -> Batch:
    """One patch of each volume. Every other one is near tumour."""
    patches = [_patch(volume, size, rng, on_tumour=n % 2 == 0) for n, volume in enumerate(volumes)]
    images, targets = zip(*patches, strict=True)
    return torch.stack(images).movedim(4, 1), torch.stack(targets)


def _patch(volume: Volume, size: int, rng: np.random.Generator, *, on_tumour: bool) -> Batch:
    places = volume.tumour if on_tumour and len(volume.tumour) else volume.head
    center = rng.choice(places) + rng.normal(0, size / 10, 3)
    # Zooming out more than in makes up for cohorts whose tumours are large.
    zoom = np.exp(rng.uniform(-0.15, 0.6) + rng.normal(0, 0.08, 3))
    # Only left and right are swapped, so that the network can learn what is normally bright where.
    zoom[0] *= rng.choice([-1, 1])
    matrix = Rotation.from_rotvec(rng.normal(0, 0.15, 3)).as_matrix() * zoom
    steps = torch.arange(size, device=volume.image.device) - size / 2
    flat = torch.zeros((size,) * 3, dtype=torch.int32, device=steps.device)
    for row, middle, length in zip(matrix, center, volume.image.shape, strict=True):
        along = (row[0] * steps[:, None, None] + row[1] * steps[:, None]) + (
            row[2] * steps + middle
        )
        flat.mul_(length).add_(along.clamp_(0, length - 1).int())
    flat = flat.ravel()
    image = volume.image.ravel().index_select(0, flat).view(torch.float16).view(size, size, size, 4)
    target = volume.target.ravel().index_select(0, flat).view(size, size, size)
    varied = vary_intensities(image.float(), volume.present, rng)
    if volume.asymmetry is not None:
        gain = varied[0, 0, :, 0].any() * float(
            np.exp(rng.normal(0, 0.3))
        )  # It goes when FLAIR does.
        fifth = volume.asymmetry.ravel().index_select(0, flat).view(size, size, size, 1)
        varied = torch.cat([varied, fifth.float() * gain], dim=3)
    return varied, target


def vary_intensities(image: Tensor, present: Tensor, rng: np.random.Generator) -> Tensor:
    """Another scanner's view of an image (X, Y, Z, 4): contrast, bias field, lost sequences."""
    kept = present & torch.from_numpy(rng.random(4) > (0.05, 0.08, 0.15, 0.15)).to(present.device)
    kept = kept if kept.any() else present
    x, y, z = (
        interpolate(image.new_tensor(knots), length, mode="linear", align_corners=True)[0].T
        for knots, length in zip(rng.normal(0, 0.15, (3, 1, 4, 3)), image.shape, strict=False)
    )
    gain = image.new_tensor(np.exp(rng.normal(0, 0.3, 4)))
    # Rows of Z×4 values, because broadcasting over a last axis of four is slow.
    rows, depth = image.flatten(2), len(z)
    varied = torch.addcmul(y.repeat(1, depth) + z.ravel(), rows, gain.repeat(depth))
    varied.add_(x.repeat(1, depth)[:, None]).sub_(AIR).clamp_(min=0)
    in_head = (rows - AIR).sign_()
    return varied.mul_(in_head).add_(AIR).mul_(kept.repeat(depth)).view(image.shape)
