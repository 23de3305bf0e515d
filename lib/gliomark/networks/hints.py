"""Marks as input channels of a network."""

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.geometry import Array, Grid
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region

HINTS = 7
_STROKE_WIDTHS_MM = (2.5, 9)


def hints(marks: Marks, grid: Grid) -> Tensor:
    """(7, X, Y, Z), all zero without marks.

    The channels are the ellipses' ellipsoids, the ellipses in their planes, and the nearness of
    strokes in each tissue, in any tumour and in the background.
    """
    channels = torch.zeros(HINTS, *grid.shape)
    for ellipse in marks.ellipses:
        radius, height = _locate(ellipse, grid)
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
            channel[:] = _nearness(group.points, grid)
    return channels


def _locate(ellipse: Ellipse, grid: Grid) -> tuple[Tensor, Tensor]:
    """`Ellipse.locate` for every voxel of a grid, as sums along its axes."""
    to_local = np.linalg.inv(np.vstack([ellipse.semi_axes, ellipse.normal]))
    corners = grid.to_world(np.vstack([np.zeros(3), np.eye(3)])) - ellipse.center
    first, *others = torch.from_numpy(corners @ to_local).float()[..., None]
    x, y, z = (
        (other - first) * torch.arange(size) for other, size in zip(others, grid.shape, strict=True)
    )
    u, v, height = (first + x)[:, :, None, None] + y[:, None, :, None] + z[:, None, None]
    return torch.hypot(u, v), height


def _nearness(points: Array, grid: Grid) -> Tensor:
    """2 on a stroke, falling steeply at first and then slowly. One click counts as much."""
    marked = torch.zeros(grid.shape)
    marked[*grid.nearest(points)[0].T] = 1
    total = torch.zeros(grid.shape)
    for width in _STROKE_WIDTHS_MM:
        blurred = marked
        for size, step in zip(grid.shape, grid.spacing, strict=True):
            places = torch.arange(size) * float(step / width)
            # Limited, because numbers near the smallest float are very slow.
            kernel = (-0.5 * (places[:, None] - places) ** 2).clamp_(min=-20).exp_()
            blurred = torch.tensordot(blurred, kernel, ([0], [0]))
        total += 2 * blurred / (1 + blurred)
    return total
