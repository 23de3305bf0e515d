"""Turn a network's probabilities into a label."""

import cc3d
import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box
from gliomark.errors import InputError
from gliomark.marks.regions import Region
from gliomark.networks.model import Model
from gliomark.segmentation.masks import dilate

_SMALLEST_CORE_ML = 0.1
# Less than this (0.25 ml) is a vessel or noise far more often than it is enhancing tumour.
_FEWEST_ENHANCING_VOXELS = 250
# A further lesion is kept if its evidence is this share of the best one's, or is as dense.
_EVIDENCE_SHARE = 0.1


def predict(case: Case, model: Model) -> Array:
    """Probabilities (classes, X, Y, Z) on the working grid."""
    if not model.network.reads(case):
        needed = " or ".join(sequence.caption for sequence in model.network.sequences)
        raise InputError(f"The model {model.version} reads {needed}, which {case.id} lacks.")
    return model.network.probabilities(case).numpy()


def find_tumour(case: Case, probabilities: Array) -> Array:
    """A mask of the confident cores with enough evidence, and their likely surroundings."""
    tumour: Array = (probabilities[0] < 0.5) & case.head
    if not tumour.any():
        return tumour
    box = bounding_box(tumour)
    likely, certainty = tumour[box], 1 - 2 * probabilities[0][box]
    core = likely & (certainty >= 0.8 * certainty[likely].max())
    parts = cc3d.connected_components(core, connectivity=6)
    # False alarms are mostly structures that are bright in both hemispheres.
    weights = certainty[core] ** 4 * (case.asymmetry[box][core].astype(np.float32) + 0.03) ** 2
    evidence, sizes = np.bincount(parts[core], weights), np.bincount(parts[core])
    density = evidence / np.maximum(sizes, 1)
    kept = (evidence >= _EVIDENCE_SHARE * evidence.max()) | (
        (density >= density[evidence.argmax()]) & (sizes * case.working.voxel_ml >= 1)
    )
    kept &= sizes * case.working.voxel_ml >= _SMALLEST_CORE_ML
    tumour[box] = dilate(kept[parts], 4, within=likely)
    return tumour


def likeliest_tissues(probabilities: Array, tumour: Array) -> Array:
    """The region code (N,) of each true voxel of `tumour`."""
    codes: Array = probabilities[1:, tumour].argmax(axis=0) + 1
    enhancing = codes == Region.ENHANCING_TUMOR
    if np.count_nonzero(enhancing) < _FEWEST_ENHANCING_VOXELS:
        codes[enhancing] = Region.NECROTIC_CORE
    return codes


def segment_automatically(case: Case, model: Model) -> Array:
    """Region codes on the working grid."""
    probabilities = predict(case, model)
    tumour = find_tumour(case, probabilities)
    codes = np.zeros(tumour.shape, np.uint8)
    codes[tumour] = (
        likeliest_tissues(probabilities, tumour) if model.tissues else Region.WHOLE_TUMOR
    )
    return codes
