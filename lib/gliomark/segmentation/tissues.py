"""Divide a tumour into the tissues that the user's strokes show."""

from functools import partial

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, bounding_box
from gliomark.cases.sequences import Sequence
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles
from gliomark.segmentation.appearance import Appearance, Perceptron
from gliomark.segmentation.masks import (
    by_cell,
    choose,
    dilate,
    distance_to,
    erode,
    fill_holes,
    indices_of,
    smooth,
    with_neighbours,
)

# T1ce above normal brain, in robust standard deviations.
_ENHANCING = 2.5
THOROUGH_VOXELS = 300


def stroke_evidence(
    case: Case, look: Appearance, tumour: Array, strokes: Scribbles, logits: Array
) -> Array:
    """A network's logits (3, N), joined with what the strokes show of this case's tissues.

    Long strokes in two tissues say that the third is absent. A few clicks say nothing about it.
    """
    scores = tissue_scores(case, look, tumour, strokes)
    weight = min(len(strokes) / THOROUGH_VOXELS, 1)
    return np.asarray(0.7 * _behind_best(logits, 6) + weight * _behind_best(scores, 8))


def _behind_best(logits: Array, most: float) -> Array:
    """Capped, so that neither witness can rule a tissue out alone."""
    return np.asarray((logits - logits.max(axis=0, initial=-np.inf)).clip(-most))


def tissue_scores(case: Case, look: Appearance, tumour: Array, strokes: Scribbles) -> Array:
    """Logits (3, N) of the tissues, for each true voxel of `tumour`.

    With two or more tissues marked, a tissue left unmarked is taken to be absent.
    """
    marked = {
        int(r): with_neighbours(strokes.points[strokes.regions == r])
        for r in np.unique(strokes.regions)
    }
    if not tumour.any():
        return np.empty((3, 0), np.float32)
    box = bounding_box(tumour, margin=1)
    mask = tumour[box]
    if len(marked) == 1:
        for region, typical in _typical_points(case, box, mask).items():
            # Marked points are repeated, so that they are not lost among the typical ones.
            own = marked.get(region, typical[:0])
            marked[region] = np.concatenate(
                [typical, own.repeat(len(typical) // max(len(own), 1) + 1, axis=0)]
            )
    regions, points = np.array(list(marked)), list(marked.values())
    rng = np.random.default_rng(0)
    samples = [choose(case.working.nearest(held)[0], 600, rng) for held in points]
    counts = np.array([len(indices) for indices in samples])
    classes = np.repeat(np.arange(len(regions)), counts)
    features = look.features(np.concatenate(samples))
    perceptron = Perceptron(features.shape[1], len(regions))
    # A tissue with few marked voxels is mostly a small one, so classes are only partly balanced.
    perceptron.fit(features, classes, counts[classes] ** -0.5, steps=80, decay=1e-3)

    indices = indices_of(mask) + [part.start for part in box]
    logits = perceptron.scores(look.features(indices))
    logits = _behind_best(logits, 6)
    places = case.working.to_world(indices)
    scores = np.full((3, len(indices)), -np.inf, np.float32)
    for region, own, held in zip(marked, logits, points, strict=True):
        volume = np.zeros(mask.shape, np.float32)
        # Edema and non-enhancing core can look alike, and then the nearer stroke decides.
        volume[mask] = own - 2.5 * np.log1p(by_cell(partial(distance_to, held), places, 4) / 8)
        scores[region - 1] = smooth(volume, 0.9)[mask]
    return scores


def _typical_points(case: Case, box: Box, tumour: Array) -> dict[int, Array]:
    """Stand-ins for strokes: what takes up contrast, what that encloses, and the dull rim.

    One click on enhancing tumour must not make the whole lesion enhancing.
    """
    t1ce, t1 = (
        case.image[box][..., s.channel].astype(np.float32) for s in (Sequence.T1CE, Sequence.T1)
    )
    uptake = smooth(t1ce - t1.clip(0), 1)
    bright = tumour & (uptake > _ENHANCING)
    enclosed = erode(fill_holes(dilate(bright, 3)), 5) & (uptake < _ENHANCING / 3)
    masks = {
        Region.NECROTIC_CORE: tumour & enclosed,
        Region.EDEMA: tumour & ~erode(tumour, 3) & ~dilate(bright, 2),
        Region.ENHANCING_TUMOR: erode(bright),
    }
    grid = case.working.crop(box)
    return {
        int(r): grid.to_world(indices_of(mask)) for r, mask in masks.items() if mask.sum() > 100
    }
