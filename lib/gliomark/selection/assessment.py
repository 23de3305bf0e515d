"""What a model makes of an unmarked case, and how sure it is."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import entr

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.marks.simulate import widest_axial_middle
from gliomark.networks.model import Model
from gliomark.segmentation.automatic import find_tumour, predict
from gliomark.segmentation.masks import LATTICE, dilate

_NEAR_CELLS = 5


@dataclass(frozen=True)
class Assessment:
    uncertainty: float
    """The entropy of tumour against healthy tissue near the lesion, for each voxel of it."""
    tissue_doubt: float
    """The share of the lesion that it expects to have given the wrong tissue."""
    profile: list[float]
    """The look of the scan and its lesion, in units that are about as telling as each other."""
    center: list[float] | None
    """RAS: the middle of the lesion's widest axial slice. None if it finds no lesion."""
    slices: dict[str, dict[str, int]] = field(default_factory=dict)
    """That slice in each sequence as it is stored, as `Grid.axial_slice` gives it."""


def assess(case: Case, model: Model) -> Assessment:
    """Dividing by the size keeps large tumours, with their long borders, from always coming first.

    A case in which the model finds nothing ranks highest: every case is expected to hold a glioma.
    """
    probabilities = predict(case, model)
    lesion, head = find_tumour(case, probabilities)[LATTICE], case.head[LATTICE]
    probabilities, grid = probabilities[:, *LATTICE], case.working.crop(LATTICE)
    near = (1 - probabilities[0][dilate(lesion, _NEAR_CELLS) & head]).clip(0, 1)
    one_ml = 1 / grid.voxel_ml
    uncertainty = ((entr(near) + entr(1 - near)).sum() + 3 * one_ml) / (near.sum() + one_ml)
    tissues = probabilities[1:, lesion] / (probabilities[1:, lesion].sum(axis=0) + 1e-9)
    center, doubt = None, 1.0
    if lesion.any():
        center = grid.to_world(widest_axial_middle(lesion)).round(1).tolist()
        doubt = float(1 - tissues.max(axis=0).mean()) if model.tissues else 1
    profile = _profile(case.image[LATTICE], head, lesion, tissues)
    slices = {s.value: stored.axial_slice(center) for s, stored in case.grids.items() if center}
    return Assessment(float(uncertainty), doubt, profile.round(3).tolist(), center, slices)


def _profile(image: Array, head: Array, lesion: Array, tissues: Array) -> Array:
    scanner = np.percentile(image[head][::7].astype(np.float32), (5, 95), axis=0).ravel() / 2
    count = max(int(lesion.sum()), 1)
    contrast = image[lesion].sum(axis=0, dtype=np.float64) / count / 1.5
    return np.array([*scanner, *contrast, *(3 * tissues.sum(axis=1) / count), np.log(count) / 1.5])
