"""Marks as input channels of a network."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.geometry import Array, Grid
from gliomark.cases.separable import along_axes
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES

HINTS = 7
_STROKE_WIDTHS_MM = (2.5, 9)


def hints_used(marks: Marks) -> int:
    """How many of the `HINTS` channels these marks have. The rest would be zero."""
    return HINTS if marks.scribbles else 2 * bool(marks.ellipses)


def hints(marks: Marks, grid: Grid, device: torch.device) -> Tensor:
    """(`hints_used`, X, Y, Z).

    The channels are the ellipses' ellipsoids, the ellipses in their planes, and the nearness of
    strokes in each tissue, in any tumour and in the background.
    """
    channels = torch.zeros(hints_used(marks), *grid.shape, device=device)
    for ellipse in marks.ellipses:
        radius, height = _locate(ellipse, grid, device)
        depth = float(np.sqrt(ellipse.radii.prod()))
        ball = (1.6 - torch.hypot(radius, height / depth)).mul_(2)
        torch.maximum(channels[0], ball, out=channels[0])
        slab = (1 - height.abs_() / 4).clamp_(min=0)
        # Positive inside, negative in a ring round it, and silent further out.
        channels[1] += 2 * slab * (5 - 5 * radius).clamp_(-1, 1) * (2 - radius).clamp_(0, 0.5) * 2
    channels[1:2].clamp_(-3, 3)
    if strokes := marks.scribbles:
        groups = [*(strokes.of([tissue]) for tissue in TISSUES), strokes.tumour, strokes.background]
        for channel, group in zip(channels[2:], groups, strict=True):
            _add_nearness(channel, group.points, grid)
    return channels


def _locate(ellipse: Ellipse, grid: Grid, device: torch.device) -> tuple[Tensor, Tensor]:
    """`Ellipse.locate` for every voxel of a grid, as sums along its axes."""
    to_local = np.linalg.inv(np.vstack([ellipse.semi_axes, ellipse.normal]))
    corners = grid.to_world(np.vstack([np.zeros(3), np.eye(3)])) - ellipse.center
    first, *others = (corners @ to_local)[..., None]
    x, y, z = (
        _sent((other - first) * np.arange(size) + first / 3, device).float()
        for other, size in zip(others, grid.shape, strict=True)
    )
    u, v, height = x[:, :, None, None] + y[:, None, :, None] + z[:, None, None]
    return torch.hypot(u, v), height


def _add_nearness(channel: Tensor, points: Array, grid: Grid) -> None:
    """2 on a stroke, falling steeply at first and then slowly. One click counts as much."""
    indices, device = grid.nearest(points)[0], channel.device
    if not len(indices):
        return
    low, high = indices.min(0), indices.max(0) + 1
    marked = np.zeros(high - low, np.float32)
    marked[*(indices - low).T] = 1
    volume = _sent(marked, device)
    for width in _STROKE_WIDTHS_MM:
        axes = zip(grid.shape, grid.spacing / width, map(slice, low, high), strict=True)
        blurred = along_axes(volume, [_kernel(n, step, device)[:, part] for n, step, part in axes])
        channel.addcdiv_(blurred, 1 + blurred, value=2)


@lru_cache(64)
def _kernel(size: int, step: float, device: torch.device) -> Tensor:
    places = torch.arange(size, device=device) * float(step)
    # Limited, because numbers near the smallest float are very slow.
    return (-0.5 * (places[:, None] - places) ** 2).clamp_(min=-20).exp_()


def _sent(values: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(values).to(device, non_blocking=True)
