"""Marks computed from a label, as a person might have drawn them."""

from typing import Any

import cc3d
import numpy as np
from scipy import ndimage

from gliomark.cases.geometry import Array, bounding_box
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.label import Label
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles

# Axial first, for a grid in RAS order.
_VIEWS = (2, 1, 0)


def main_lesion(label: Label) -> Array:
    return np.asarray(cc3d.largest_k(label.codes != 0, 1) != 0)


def widest_slice(mask: Array, axis: int) -> int:
    return int(np.moveaxis(mask, axis, 0).sum(axis=(1, 2)).argmax())


def simulate_ellipses(label: Label, rng: np.random.Generator) -> list[Ellipse]:
    """An axial, a coronal and a sagittal ellipse round the main lesion, a little off in size."""
    label = label.on(label.grid.canonical())
    indices = np.argwhere(lesion := main_lesion(label))
    ellipses = []
    for axis in _VIEWS:
        points = label.grid.to_world(indices[indices[:, axis] == widest_slice(lesion, axis)])
        edges = np.delete(label.grid.affine[:3, :3].T, axis, axis=0)
        variances, directions = np.linalg.eigh(np.cov(points.T, ddof=0) + edges.T @ edges / 12)
        radii = 2 * np.sqrt(variances[1:]) * rng.uniform(0.95, 1.15, 2)
        ellipses.append(Ellipse(points.mean(0), (directions[:, 1:] * radii).T))
    return ellipses


def simulate_scribbles(label: Label, head: Array, rng: np.random.Generator) -> Scribbles:
    """On the main lesion's widest slice in each view, a stroke in each tissue and three outside."""
    lesion = main_lesion(label)
    strokes = np.zeros_like(label.codes)
    for axis in _VIEWS:
        plane: Any = (*[slice(None)] * axis, widest_slice(lesion, axis))
        codes, drawn = label.codes[plane], strokes[plane]
        for region in np.unique(codes[lesion[plane]]):
            depth = ndimage.distance_transform_edt((codes == region) & lesion[plane])
            if depth.max() >= 2:
                drawn[_arc(np.abs(depth - max(0.6 * depth.max(), 2)) <= 1, rng)] = region
        distance = ndimage.distance_transform_edt(codes == 0)
        for away in (5, 9, 25):
            drawn[_arc((np.abs(distance - away) <= 1) & head[plane], rng)] = Region.BACKGROUND
    box = bounding_box(strokes)
    return Scribbles.from_map(strokes[box], label.grid.crop(box))


def _arc(band: Array, rng: np.random.Generator, voxels: int = 150) -> tuple[Array, ...]:
    """The part of a 2D band that is nearest to a random point of it."""
    points = np.argwhere(band)
    if len(points):
        points = points[np.linalg.norm(points - rng.choice(points), axis=1).argsort()[:voxels]]
    return tuple(points.T)
