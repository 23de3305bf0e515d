"""Divide a tumour into the tissues that the user's strokes show."""

from functools import partial

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, indices_of
from gliomark.cases.separable import smooth
from gliomark.cases.sequences import Sequence
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles
from gliomark.segmentation.appearance import Appearance
from gliomark.segmentation.masks import (
    THINNING,
    Voxels,
    choose,
    dilate,
    distance_to,
    erode,
    fill_holes,
    sketched,
    thinned,
    with_neighbours,
)
from gliomark.segmentation.perceptron import Perceptron

# T1ce above normal brain, in robust standard deviations.
_ENHANCING = 2.5
THOROUGH_VOXELS = 300


def stroke_evidence(
    case: Case, look: Appearance, tumour: Voxels, strokes: Scribbles, logits: Array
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


def tissue_scores(case: Case, look: Appearance, tumour: Voxels, strokes: Scribbles) -> Array:
    """Logits (3, N) of the tissues of these voxels.

    With two or more tissues marked, a tissue left unmarked is taken to be absent.
    """
    marked = {
        int(r): with_neighbours(strokes.points[strokes.regions == r])
        for r in np.unique(strokes.regions)
    }
    if not tumour.flat.size:
        return np.empty((3, 0), np.float32)
    box, mask = tumour.box, tumour.mask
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
    perceptron.fit(features, classes, counts[classes] ** -0.5, steps=110, decay=1e-3)

    asked, grid = thinned(mask), case.working.crop(box)
    logits = perceptron.scores(look.features(indices_of(asked) + [part.start for part in box]))
    logits, places = _behind_best(logits, 6), np.flatnonzero(asked)
    scores = np.full((3, len(tumour.flat)), -np.inf, np.float32)
    scores[regions[0] - 1] = 0  # The others are relative to it.
    for tissue, own, held in zip(regions[1:], logits[1:], points[1:], strict=True):
        # Edema and non-enhancing core can look alike, and then the nearer stroke decides.
        nearer = sketched(partial(_nearer, held, points[0]), grid).take(places)
        volume = np.zeros(mask.shape, np.float32)
        volume.ravel()[places] = THINNING * (own - logits[0] + nearer)
        scores[tissue - 1] = smooth(volume, 0.75).take(tumour.flat)
    return scores


def _nearer(stroke: Array, other: Array, points: Array) -> Array:
    """Log-odds (N,) for one stroke's tissue against another's, from their distances."""
    near, far = (distance_to(targets, points) + 8 for targets in (stroke, other))
    return np.asarray(3.5 * np.log(far / near))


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
