"""Marks as input channels of a network."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.geometry import Array, Grid
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region

HINTS = 7
_STROKE_WIDTHS_MM = (2.5, 9)


def hints(marks: Marks, grid: Grid, device: torch.device) -> Tensor:
    """(7, X, Y, Z), all zero without marks.

    The channels are the ellipses' ellipsoids, the ellipses in their planes, and the nearness of
    strokes in each tissue, in any tumour and in the background.
    """
    channels = torch.zeros(HINTS, *grid.shape, device=device)
    for ellipse in marks.ellipses:
        radius, height = _locate(ellipse, grid, device)
        depth = float(np.sqrt(ellipse.radii.prod()))
        ball = (1.6 - torch.hypot(radius, height / depth)).mul_(2)
        torch.maximum(channels[0], ball, out=channels[0])
        slab = (1 - height.abs_() / 4).clamp_(min=0)
        # Positive inside, negative in a ring round it, and silent further out.
        channels[1] += 2 * slab * (5 - 5 * radius).clamp_(-1, 1) * (2 - radius).clamp_(0, 0.5) * 2
    channels[1].clamp_(-3, 3)
    strokes = marks.scribbles
    groups = [*(strokes.of([tissue]) for tissue in TISSUES), strokes.tumour]
    for channel, group in zip(
        channels[2:], [*groups, strokes.of([Region.BACKGROUND])], strict=True
    ):
        if group:
            channel[:] = _nearness(group.points, grid, device)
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


def _nearness(points: Array, grid: Grid, device: torch.device) -> Tensor:
    """2 on a stroke, falling steeply at first and then slowly. One click counts as much."""
    flat = np.ravel_multi_index(tuple(grid.nearest(points)[0].T), grid.shape)
    marked = torch.zeros(grid.shape, device=device)
    marked.view(-1).index_fill_(0, _sent(np.asarray(flat), device), 1)
    total = torch.zeros_like(marked)
    for width in _STROKE_WIDTHS_MM:
        blurred = marked
        for size, step in zip(grid.shape, grid.spacing, strict=True):
            blurred = torch.tensordot(blurred, _kernel(size, step / width, device), ([0], [0]))
        total.addcdiv_(blurred, 1 + blurred, value=2)
    return total


@lru_cache(64)
def _kernel(size: int, step: float, device: torch.device) -> Tensor:
    places = torch.arange(size, device=device) * float(step)
    # Limited, because numbers near the smallest float are very slow.
    return (-0.5 * (places[:, None] - places) ** 2).clamp_(min=-20).exp_()


def _sent(values: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(values).to(device, non_blocking=True)
