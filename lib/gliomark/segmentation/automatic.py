"""Turn a network's probabilities into a label."""

import cc3d
import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box
from gliomark.errors import InputError
from gliomark.marks.regions import Region
from gliomark.networks.model import Model

_SMALLEST_LESION_ML = 0.3
# A further lesion is kept if the evidence for it is at least this share of the best one's.
_EVIDENCE_SHARE = 0.1


def predict(case: Case, model: Model) -> Array:
    """Probabilities (classes, X, Y, Z) on the working grid."""
    if not set(case.sequences) & set(model.network.sequences):
        needed = " or ".join(sequence.caption for sequence in model.network.sequences)
        raise InputError(f"The model {model.version} reads {needed}, which {case.id} lacks.")
    return model.network.probabilities(case).numpy()


def find_tumour(case: Case, probabilities: Array) -> Array:
    """The confident lesions, as a mask."""
    tumour: Array = (probabilities[0] < 0.5) & case.head
    box = bounding_box(tumour)
    if tumour.any():
        parts = cc3d.connected_components(tumour[box], connectivity=6)
        held = parts[tumour[box]]
        certainty = 1 - 2 * probabilities[0][box][tumour[box]]
        evidence = np.bincount(held, certainty**4)
        large = np.bincount(held) * case.working.voxel_ml >= _SMALLEST_LESION_ML
        tumour[box] = (large & (evidence >= _EVIDENCE_SHARE * evidence.max()))[parts]
    return tumour


def likeliest_tissues(probabilities: Array, tumour: Array) -> Array:
    """The region code (N,) of each true voxel of `tumour`."""
    return np.asarray(probabilities[1:, tumour].argmax(axis=0) + 1)


def segment_automatically(case: Case, model: Model) -> Array:
    """Region codes on the working grid."""
    probabilities = predict(case, model)
    tumour = find_tumour(case, probabilities)
    codes = np.zeros(tumour.shape, np.uint8)
    codes[tumour] = (
        likeliest_tissues(probabilities, tumour) if model.tissues else Region.WHOLE_TUMOR
    )
    return codes
