"""How unsure a model is about a case."""

from scipy.special import entr

from gliomark.cases.case import Case
from gliomark.networks.model import Model
from gliomark.segmentation.automatic import predict


def uncertainty(case: Case, model: Model) -> float:
    """The entropy of tumour against healthy tissue, for each voxel of expected tumour.

    Dividing by the size keeps large tumours, with their long borders, from always coming first.
    A case in which the model finds nothing ranks highest: every case is expected to hold a glioma.
    """
    tumour = (1 - predict(case, model)[0][case.head]).clip(0, 1)
    doubtful = tumour[tumour > 0.05]
    one_ml = 1 / case.working.voxel_ml
    entropy = (entr(doubtful) + entr(1 - doubtful)).sum()
    return float((entropy + 3 * one_ml) / (doubtful.sum() + one_ml))
