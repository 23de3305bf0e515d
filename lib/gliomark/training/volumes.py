"""Training cases held compactly on the device, and patches cut from them at any angle and zoom."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box, repeated
from gliomark.cases.normalise import AIR
from gliomark.cases.separable import smooth
from gliomark.marks.regions import Region
from gliomark.segmentation.masks import dilate, erode
from gliomark.training.targets import Target

# Intensities are held in bytes, in steps of a 16th of a standard deviation.
_STEPS = 16


@dataclass(eq=False)
class Patch:
    """Cubes (..., S, S, S) of voxels that lie some millimetres apart."""

    image: Tensor
    """(2, 4, ...): the sequences averaged over 2 mm, and at 1 mm."""
    opposite: Tensor
    target: Tensor
    lesion: Tensor
    """1 in the tumour, fading to 0 a few millimetres outside it."""
    head: Tensor
    confidence: Tensor
    present: Array
    tumour: Array
    """(N, 3) about where the volume's own lesion lies, one place for each 27 mm³ of it."""
    radius: float
    """Of a ball as large as that lesion, in the patch's voxels."""
    enhances: bool

    def on_device(self, values: ArrayLike) -> Tensor:
        """Unlike `new_tensor`, this does not wait for a GPU to finish its work."""
        return torch.tensor(values, dtype=torch.float32).to(self.head.device, non_blocking=True)


@dataclass(frozen=True, eq=False)
class Volume:
    """A case with a border of air. A voxel's bytes are one number, to be fetched at once."""

    image: Tensor
    """(X, Y, Z) int64: `Patch.image`."""
    maps: Tensor
    """(X, Y, Z) int32: `opposite`, `target`, `lesion`, and `confidence` or 0 outside the head."""
    present: Array
    tumour: Array
    """(N, 3) places to centre patches on."""
    head: Array
    enhances: bool

    @classmethod
    def of(cls, case: Case, known: Target, device: torch.device) -> Self:
        target = known.codes
        confidence = 1 if known.confidence is None else known.confidence
        head = case.head * np.asarray(1 + 254 * confidence, np.uint8)
        levels = ((torch.from_numpy(case.image).float() - AIR) * _STEPS).round_().clamp_(0, 255)
        fine = np.empty((*np.add(target.shape, 2), 4), np.uint16)
        fine[:] = (case.air - AIR) * _STEPS
        fine[1:-1, 1:-1, 1:-1] = levels
        blurred = fine.copy()
        for axis in range(3):
            lines = np.moveaxis(blurred, axis, 0)
            lines[1:-1] = lines[:-2] + 2 * lines[1:-1] + lines[2:]
            lines[[0, -1]] *= 4
        image = np.concatenate([(blurred + 32) >> 6, fine], axis=3, dtype="u1", casting="unsafe")

        tumour = (target != 0) & (target != Region.BACKGROUND)
        lesion, box = np.zeros_like(target), bounding_box(tumour, margin=8)
        lesion[box] = 255 * smooth(dilate(tumour[box], 3).astype(np.float32), 1.5)
        opposite = repeated((case.opposite * _STEPS).round().astype(np.uint8), target.shape)
        maps = np.zeros(fine.shape, np.uint8)
        maps[..., 1] = Region.BACKGROUND
        inner = erode(case.head, 2)
        maps[1:-1, 1:-1, 1:-1] = np.stack([opposite, target, lesion * inner, head], axis=3)
        return cls(
            torch.from_numpy(image).to(device).view(torch.int64)[..., 0],
            torch.from_numpy(maps).to(device).view(torch.int32)[..., 0],
            case.present,
            3 * np.argwhere(tumour[::3, ::3, ::3]) + 1,
            3 * np.argwhere(case.head[::3, ::3, ::3]) + 1,
            bool(np.count_nonzero(target == Region.ENHANCING_TUMOR) > 800),
        )

    def cut(self, center: Array, matrix: Array, size: int) -> Patch:
        """`matrix` (3, 3) takes a step in the patch to one in the volume."""
        steps = np.arange(size) - size / 2
        lines = matrix[..., None] * steps + center[:, None, None] / 3
        lines = torch.from_numpy(lines).float().to(self.image.device, non_blocking=True)
        places = (lines[:, 0, :, None] + lines[:, 1, None])[..., None] + lines[:, 2, None, None]
        flat = torch.zeros((size,) * 3, dtype=torch.int32, device=places.device)
        for along, length in zip(places, self.image.shape, strict=True):
            flat.mul_(length).add_(along.clamp_(0, length - 1).int())
        image, maps = (
            packed.ravel()
            .index_select(0, flat.ravel())
            .view(torch.uint8)
            .view(size, size, size, -1)
            .movedim(3, 0)
            .contiguous()
            for packed in (self.image, self.maps)
        )
        return Patch(
            torch.unflatten(image.float().div_(_STEPS).add_(AIR), 0, (2, 4)),
            maps[0] / _STEPS,
            maps[1],
            maps[2] / 255,
            (maps[3] > 0).float(),
            (maps[3] - 1) / 254,  # Air wraps round to more than 1.
            self.present,
            (self.tumour - center) @ np.linalg.inv(matrix).T + size / 2,
            float(np.cbrt(27 * len(self.tumour) / abs(np.linalg.det(matrix)) / 4.2)),
            self.enhances,
        )
