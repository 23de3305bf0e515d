"""RANO's two perpendicular diameters of an enhancing lesion."""

from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator

from gliomark.cases.geometry import Array, Grid

MEASURABLE_MM = 10
_DIRECTIONS = 180
_LINE_GAP_MM = 0.5


@dataclass(frozen=True, eq=False)
class Diameters:
    """`ends` (2, 2, 3) are those of the longest diameter and of its perpendicular, in RAS."""

    ends: Array

    @property
    def lengths_mm(self) -> tuple[float, float]:
        long, short = np.linalg.norm(self.ends[:, 1] - self.ends[:, 0], axis=1).round(1).tolist()
        return long, short

    @property
    def product_mm2(self) -> float:
        return round(float(np.prod(self.lengths_mm)), 1)

    @property
    def measurable(self) -> bool:
        return min(self.lengths_mm) >= MEASURABLE_MM


def diameters(mask: Array, grid: Grid, *, across_gaps: bool = False) -> Diameters:
    """On the slice of the last axis with the greatest product, among the measurable if any are.

    A diameter lies wholly in the mask, or with `across_gaps` only has its ends on it.
    """
    to_mm = np.linalg.qr(grid.affine[:3, :2], mode="r")
    found = []
    for index in np.flatnonzero(mask.any(axis=(0, 1))):
        padded = np.pad(mask[..., index], 1).T.astype(float)
        outlines = [
            (np.asarray(line) - 1) @ to_mm.T for line in contour_generator(z=padded).lines(0.5)
        ]
        flat = _in_plane(outlines, across_gaps=across_gaps) @ np.linalg.inv(to_mm).T
        found.append(Diameters(grid.to_world(np.insert(flat, 2, index, axis=2))))
    return max(found, key=lambda pair: (pair.measurable, pair.product_mm2))


def _in_plane(outlines: list[Array], *, across_gaps: bool) -> Array:
    """The ends (2, 2, 2) of the longest chord, and of the longest that crosses it squarely."""
    edges = np.concatenate([np.stack([line[:-1], line[1:]], axis=1) for line in outlines])
    middle = edges.mean(axis=(0, 1))
    angles = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
    along = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    frames = np.stack([along, along[:, ::-1] * (-1, 1)], axis=1)

    turns, chords = _chords(edges - middle, frames, across_gaps=across_gaps)
    if not len(chords):  # A speck that no line meets.
        return np.tile(middle, (2, 2, 1))
    longest = np.argmax(chords[:, 1] - chords[:, 0])
    (start, stop, offset), frame = chords[longest], frames[turns[longest]]

    # With the frame's axes swapped, chords run along its second axis.
    _, others = _chords(edges - middle, frame[None, ::-1], across_gaps=across_gaps)
    low, high, at = others.T
    others = others[(low <= offset) & (offset <= high) & (start <= at) & (at <= stop)]
    low, high, at = max(others, key=lambda c: c[1] - c[0], default=(offset, offset, start))
    ends = np.array([[[start, offset], [stop, offset]], [[at, low], [at, high]]])
    return np.asarray(middle + ends @ frame)


def _chords(edges: Array, frames: Array, *, across_gaps: bool) -> tuple[Array, Array]:
    """Where closed outlines' edges (N, 2, 2) cut parallel lines, for each frame (F, 2, 2).

    Returns each chord's frame, and (M, 3) its start and stop on that frame's first axis and its
    place on the second.
    """
    turned = (edges.reshape(-1, 2) @ frames.mT).reshape(-1, 2, 2)
    along, side = turned[..., 0], turned[..., 1] / _LINE_GAP_MM
    # Half-open ranges count a line through a vertex once, so that cuts come in pairs.
    ends = np.ceil(side).astype(int).T
    first, counts = np.minimum(*ends), np.abs(ends[1] - ends[0])
    edge = np.repeat(np.arange(len(turned)), counts)
    line = first[edge] + np.arange(len(edge)) - np.repeat(counts.cumsum() - counts, counts)
    share = (line - side[edge, 0]) / (side[edge, 1] - side[edge, 0])
    cut = along[edge, 0] + share * (along[edge, 1] - along[edge, 0])
    turn = edge // len(edges)
    # By frame, line and place. One key sorts five times as fast as `np.lexsort`'s three.
    span = 2 * np.abs(turned).max() + 1
    order = np.argsort((turn * np.ceil(span / _LINE_GAP_MM) + line) * span + cut)
    cut, line, turn = cut[order], line[order], turn[order]
    enters = np.arange(0, len(cut), 2)
    leaves = enters + 1
    if across_gaps and len(cut):
        enters = np.flatnonzero(np.r_[True, (np.diff(line) != 0) | (np.diff(turn) != 0)])
        leaves = np.r_[enters[1:], len(cut)] - 1
    return turn[enters], np.stack([cut[enters], cut[leaves], line[enters] * _LINE_GAP_MM], axis=1)
