"""Turn a network's probabilities into a label."""

import cc3d
import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box, indices_of
from gliomark.cases.sequences import Sequence
from gliomark.errors import InputError
from gliomark.marks.regions import Region
from gliomark.networks.model import Model
from gliomark.segmentation.composition import likeliest_tissues, with_priors
from gliomark.segmentation.masks import Voxels, dilate, fill_holes

_SMALLEST_CORE_ML = 0.1
# A further lesion is kept if its evidence is this share of the best one's, or is as dense.
_EVIDENCE_SHARE = 0.1
# Evidence is millilitres times squared asymmetry. Healthy heads reach 1, and 3 ml of tumour 5.
_LEAST_EVIDENCE, _AMPLE_EVIDENCE = 1.5, 8
_CERTAIN_ML = {True: 4, False: 1}
"""By whether there is a FLAIR scan, without which asymmetry is unknown."""


def predict(case: Case, model: Model) -> Array:
    """Probabilities (classes, X, Y, Z) on the working grid."""
    if not model.network.reads(case):
        needed = " or ".join(sequence.caption for sequence in model.network.sequences)
        raise InputError(f"The model {model.version} reads {needed}, which {case.id} lacks.")
    return model.network.probabilities(case).numpy()


def find_tumour(case: Case, probabilities: Array) -> Array:
    """A mask of the confident cores with enough evidence, and their likely surroundings."""
    tumour: Array = (probabilities[0] < 0.6) & case.head
    if not (probabilities[0][tumour] < 0.5).any():
        return np.zeros_like(tumour)
    box = bounding_box(tumour, margin=1)
    likely, certainty = tumour[box], 1 - 2 * probabilities[0][box]
    core = likely & (certainty >= 0.8 * certainty[likely].max())
    parts = cc3d.connected_components(core, connectivity=6)
    # False alarms are mostly structures that are bright in both hemispheres.
    cells = (indices_of(core) + [part.start for part in box]) // 2
    asymmetry = case.coarse_asymmetry[*cells.T].astype(np.float32)
    weights = certainty[core] ** 4 * (asymmetry + 0.03) ** 2
    weights *= case.working.voxel_ml
    evidence, sizes = np.bincount(parts[core], weights), np.bincount(parts[core])
    density = evidence / np.maximum(sizes, 1)
    kept = (evidence >= min(_EVIDENCE_SHARE * evidence.max(), _AMPLE_EVIDENCE)) | (
        (density >= density[evidence.argmax()]) & (sizes * case.working.voxel_ml >= 1)
    )
    kept &= sizes * case.working.voxel_ml >= _SMALLEST_CORE_ML
    # Healthy heads have faint cores too. One that is symmetric must be large and certain.
    certain_ml = np.bincount(parts[core], certainty[core] > 0.98).max() * case.working.voxel_ml
    if (
        evidence.max() < _LEAST_EVIDENCE
        and certain_ml < _CERTAIN_ML[Sequence.FLAIR in case.sequences]
    ):
        return np.zeros_like(tumour)
    tumour[box] = fill_holes(dilate(kept[parts], 8, within=likely))
    return tumour


def tissue_logits(probabilities: Array, tumour: Voxels) -> Array:
    """(3, N)."""
    return np.array([np.log(tumour.read(tissue) + 1e-9) for tissue in probabilities[1:]])


def segment_automatically(case: Case, model: Model) -> Array:
    """Region codes on the working grid."""
    probabilities = predict(case, model)
    tumour, codes = Voxels.of(find_tumour(case, probabilities)), np.zeros(case.head.shape, np.uint8)
    if model.tissues:
        logits = with_priors(case, tissue_logits(probabilities, tumour), tumour)
        tumour.write(codes, likeliest_tissues(logits))
    else:
        tumour.write(codes, Region.WHOLE_TUMOR)
    return codes
