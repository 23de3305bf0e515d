"""Make a patch look like another patient's lesion, and like another scanner's picture of it.

Nothing here reads a value back from a tensor, so a GPU is never waited for.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, interpolate

from gliomark.cases.normalise import AIR
from gliomark.cases.sequences import Sequence
from gliomark.marks.regions import Region
from gliomark.training.volumes import Patch

_FLAIR, _T1CE, _T1 = (s.channel for s in (Sequence.FLAIR, Sequence.T1CE, Sequence.T1))
# How often each sequence is lost, and how often all but FLAIR and T1ce are.
_LOST, _TWO_LEFT = (0.04, 0.05, 0.08, 0.08), 0.12


def vary_lesion(patch: Patch, rng: np.random.Generator) -> None:
    """Fade or brighten the lesion, and sometimes add enhancement or take it away."""
    if patch.present[_T1CE] and not patch.enhances and rng.random() < 0.3:
        _add_enhancement(patch, rng)
    elif patch.present[[_T1CE, _T1]].all() and rng.random() < 0.3:
        left = rng.choice([0, rng.uniform(0.5, 1)], p=[0.3, 0.7])
        uptake = (patch.image[:, _T1CE] - patch.image[:, _T1].clamp(max=0.5)).clamp_(min=0)
        patch.image[:, _T1CE] -= float(1 - left) * patch.lesion * uptake
        if not left:
            patch.target.masked_fill_(patch.target == Region.ENHANCING_TUMOR, Region.NECROTIC_CORE)
    if rng.random() < 0.6:
        change = np.exp(rng.normal(-0.05, 0.25, 4) + rng.normal(0, 0.15)) - 1
        patch.image *= _by_channel(patch, change) * patch.lesion + 1


def _add_enhancement(patch: Patch, rng: np.random.Generator) -> None:
    """An uneven ring with a dead centre, or a nodule. Real ones are few, and all large."""
    tumour = (patch.target > 0) & (patch.target < Region.BACKGROUND)
    if patch.radius < 3:
        return
    center = rng.choice(patch.tumour, 3).mean(0)
    radius = patch.radius * rng.uniform(0.3, 0.85)
    x, y, z = patch.on_device((np.arange(len(tumour)) - center[:, None]) / radius)
    knots = max(round(len(tumour) / 4.5), 2)
    coarse, fine = _noise(patch, knots), _noise(patch, 2 * knots)
    distance = (x[:, None, None] ** 2 + y[:, None] ** 2 + z**2).sqrt() + 0.2 * coarse
    inner = rng.choice([-1, rng.uniform(0.4, 0.85)], p=[0.25, 0.75])
    # In voxels from the ring's nearer face, positive within it.
    depth = torch.minimum(1 - distance, distance + 0.1 * fine - inner) * radius
    uptake = rng.uniform(2, 7) * (1 + 0.3 * fine) * tumour
    for image, sharpness in zip(patch.image, (0.8, 1.6), strict=True):
        image[_T1CE] += uptake * (0.5 + sharpness * depth).clamp_(0, 1)
    # Beside an enhancing part, raters call the rest core or edema as they please.
    patch.target.masked_fill_(patch.target == Region.NECROTIC_CORE, Region.WHOLE_TUMOR)
    patch.target.masked_fill_(tumour & (distance < 1), Region.NECROTIC_CORE)
    patch.target.masked_fill_(tumour & (depth > 0), Region.ENHANCING_TUMOR)


def add_halo(patch: Patch, rng: np.random.Generator) -> None:
    """A faint, uneven zone round the lesion. Raters differ on it, so only marks settle it."""
    near = avg_pool3d(avg_pool3d(patch.lesion[None], 2), 5, 1, 2)
    near = interpolate(near[None], patch.lesion.shape, mode="trilinear")[0, 0]
    near /= near.max().clamp(min=1e-3)
    depth = near * (1 + 0.6 * _noise(patch, len(near) // 6)) / rng.uniform(0.1, 0.35) - 1
    healthy = (patch.target == Region.BACKGROUND) & (patch.image[0].amin(0) > -2.5)
    strength = rng.uniform(0.1, 0.7) * np.array([1, -0.2, 0.8, -0.2]) * patch.present
    patch.image += _by_channel(patch, strength) * (0.5 + depth).clamp(0, 1) * healthy
    if rng.random() < 0.6:
        patch.target.masked_fill_(healthy & (depth > 0), Region.EDEMA)


def _noise(patch: Patch, knots: int) -> Tensor:
    """(S, S, S), between `knots`³ standard normal values."""
    values = torch.randn(1, 1, knots, knots, knots, device=patch.head.device)
    return interpolate(values, patch.head.shape, mode="trilinear")[0, 0]


def paste(host: Patch, donor: Patch) -> Tensor:
    """Blend the donor's lesion into healthy tissue of the host. Returns where it now lies."""
    weight = donor.lesion * (host.head - host.lesion).clamp_(min=0)
    weight *= (host.image[0].amin(0) + 3.5).clamp_(0, 1)
    host.image.lerp_(donor.image, weight)
    lesion = (weight > 0.5) & (donor.target != Region.BACKGROUND)
    host.target = torch.where(lesion, donor.target, host.target)
    host.confidence = torch.where(lesion, donor.confidence, host.confidence)
    host.present = host.present & donor.present
    return lesion


def vary_scanner(patch: Patch, rng: np.random.Generator) -> None:
    """Thick slices, contrast, bias field, noise and lost sequences."""
    image, size = patch.image, len(patch.head)
    image.sub_(AIR)
    if rng.random() < 0.25:
        axis, share = int(rng.choice([-1, -1, -2, -3])), rng.uniform(0.3, 0.7)
        neighbours = image[0].roll(1, axis) + image[0].roll(-1, axis)
        image[1].lerp_(image[0], 0.5).lerp_(neighbours.mul_(0.5), share)
        image[0].lerp_(neighbours, share)
    in_head = image.clamp(max=1)
    gain, shift = np.exp(rng.normal(0, 0.2, 4)), rng.normal(0, 0.15, 4)
    knots = patch.on_device(rng.normal(0, rng.uniform(0, 0.3), (3, 4, 3)))
    x, y, z = interpolate(knots, size, mode="linear", align_corners=True)
    # The gain turns about the median of the head.
    field = (x + _by_channel(patch, shift - AIR * (1 - gain))[..., 0, 0])[:, :, None, None] + (
        y[:, None, :, None] + z[:, None, None]
    )
    if rng.random() < 0.2:
        field += torch.randn_like(field) * rng.uniform(0, 0.3)
    kept = patch.present & (rng.random(4) > _LOST)
    kept[2:] &= rng.random() > _TWO_LEFT
    kept = kept if kept.any() else patch.present
    image.mul_(_by_channel(patch, gain)).add_(field).clamp_(min=0).mul_(in_head).add_(AIR)
    image.mul_(_by_channel(patch, kept))
    patch.opposite.mul_(gain[_FLAIR]).add_(shift[_FLAIR]).clamp_(min=0)


def _by_channel(patch: Patch, values: np.ndarray) -> Tensor:
    return patch.on_device(values)[:, None, None, None]
