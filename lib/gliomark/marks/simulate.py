"""Marks computed from a label, as a person might have drawn them."""

from typing import Any

import cc3d
import numpy as np
from scipy import ndimage

from gliomark.cases.geometry import Array, Grid, bounding_box
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.label import Label
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles

# Axial first, for a grid in RAS order.
_VIEWS = (2, 1, 0)
_STROKE_MM2 = 150


def main_lesion(label: Label) -> Array:
    return np.asarray(cc3d.largest_k(label.codes != 0, 1) != 0)


def widest_slice(mask: Array, axis: int) -> int:
    return int(np.moveaxis(mask, axis, 0).sum(axis=(1, 2)).argmax())


def widest_axial_middle(mask: Array) -> Array:
    """The indices of the middle of a mask's widest slice along its last axis."""
    height = widest_slice(mask, 2)
    return np.array([*np.argwhere(mask[..., height]).mean(axis=0), height])


def ellipse_round(
    lesion: Array, grid: Grid, place: tuple[int, int], scales: Array, enclosed: str | None = None
) -> Ellipse:
    """An ellipse on the slice at `place` (axis, index), with its radii times `scales` (2,).

    It has the slice's moments, or is enlarged until it encloses the `slice` or the whole `lesion`.
    """
    axis, index = place
    plane = lesion.any(axis) if enclosed == "lesion" else lesion.take(index, axis)
    points = grid.to_world(np.insert(np.argwhere(plane), axis, index, axis=1))
    edges = np.delete(grid.affine[:3, :3].T, axis, axis=0)
    variances, directions = np.linalg.eigh(np.cov(points.T, ddof=0) + edges.T @ edges / 12)
    fitted = Ellipse(points.mean(0), (directions[:, 1:] * 2 * np.sqrt(variances[1:])).T)
    if enclosed:
        scales = scales * max(fitted.locate(points)[0].max(), 1)
    return Ellipse(fitted.center, fitted.semi_axes * scales[:, None])


def simulate_ellipses(label: Label, rng: np.random.Generator) -> list[Ellipse]:
    """An axial, a coronal and a sagittal ellipse round the main lesion, a little off in size."""
    label = label.on(label.grid.canonical())
    lesion = main_lesion(label)
    return [
        ellipse_round(
            lesion, label.grid, (axis, widest_slice(lesion, axis)), rng.uniform(0.95, 1.15, 2)
        )
        for axis in _VIEWS
    ]


def simulate_scribbles(label: Label, head: Array, rng: np.random.Generator) -> Scribbles:
    """On the main lesion's widest slice in each view, a stroke in each tissue and three outside."""
    lesion = main_lesion(label)
    strokes = np.zeros_like(label.codes)
    for axis in _VIEWS:
        plane: Any = (*[slice(None)] * axis, widest_slice(lesion, axis))
        codes, drawn = label.codes[plane], strokes[plane]
        spacing = np.delete(label.grid.spacing, axis)
        length = round(_STROKE_MM2 / spacing.prod())
        for region in np.unique(codes[lesion[plane]]):
            depth = ndimage.distance_transform_edt((codes == region) & lesion[plane], spacing)
            if depth.max() >= 2:
                drawn[_arc(np.abs(depth - max(0.6 * depth.max(), 2)) <= 1, length, rng)] = region
        distance = ndimage.distance_transform_edt(codes == 0, spacing)
        for away in (5, 9, 25):
            band = (np.abs(distance - away) <= 1) & head[plane]
            drawn[_arc(band, length, rng)] = Region.BACKGROUND
    box = bounding_box(strokes)
    return Scribbles.from_map(strokes[box], label.grid.crop(box))


def _arc(band: Array, voxels: int, rng: np.random.Generator) -> tuple[Array, ...]:
    """The part of a 2D band that is nearest to a random point of it."""
    points = np.argwhere(band)
    if len(points):
        points = points[np.linalg.norm(points - rng.choice(points), axis=1).argsort()[:voxels]]
    return tuple(points.T)
