"""Any mix of marks that a user might make on a lesion, for teaching a network to follow them."""

import numpy as np

from gliomark.cases.geometry import Array
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles
from gliomark.marks.simulate import ellipse_round, main_lesion, simulate_scribbles, widest_slice
from gliomark.segmentation.masks import choose, dilate, erode


def random_marks(label: Label, healthy: Array, rng: np.random.Generator) -> Marks:
    """Marks on the label's main lesion. Background is marked only where `healthy` is true."""
    lesion = main_lesion(label)
    if lesion.sum() < 20:
        return Marks()
    ellipses, strokes = [], Scribbles()
    count = rng.choice([0, 1, 2, 3], p=[0.3, 0.45, 0.05, 0.2])
    loose = rng.random() < 0.3
    for axis in rng.choice(3, count, replace=False, p=[0.2, 0.2, 0.6]):
        areas = np.moveaxis(lesion, axis, 0).sum(axis=(1, 2))
        wide = np.flatnonzero(areas >= rng.uniform(0.5, 1) * areas[widest_slice(lesion, axis)])
        place = (int(axis), int(rng.choice(wide)))
        scales = rng.uniform(1, 1.2, 2) if loose else rng.uniform(0.9, 1.2, 2)
        enclosed = rng.choice(["slice", "lesion"]) if loose else None
        ellipses.append(ellipse_round(lesion, label.grid, place, scales, enclosed))
    if rng.random() < (0.25 if count else 0.7):
        strokes = simulate_scribbles(label, healthy, rng)
        kept = rng.random(strokes.markers.max(initial=0) + 1) < rng.uniform(0.3, 1.5)
        strokes = strokes[kept[strokes.markers]]
    if rng.random() < 0.3 or not (count or strokes.tumour):
        strokes += _clicks(label, lesion, healthy, rng)
    if rng.random() < 0.15:
        strokes.regions[strokes.regions != Region.BACKGROUND] = Region.WHOLE_TUMOR
    return Marks(tuple(ellipses), strokes)


def _clicks(label: Label, lesion: Array, healthy: Array, rng: np.random.Generator) -> Scribbles:
    """A few in the lesion, and near its border, where corrections are made."""
    inner = erode(lesion)
    near = healthy & dilate(lesion, 5) & ~dilate(lesion)
    inside = choose(np.argwhere(inner if inner.any() else lesion), int(rng.integers(1, 5)), rng)
    outside = choose(np.argwhere(near), int(rng.integers(4)), rng)
    regions = [*label.codes[*inside.T], *[Region.BACKGROUND] * len(outside)]
    points = label.grid.to_world(np.concatenate([inside, outside]))
    return Scribbles(points, np.array(regions, np.uint8), np.arange(len(points)))
