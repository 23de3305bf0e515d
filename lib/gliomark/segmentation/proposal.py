"""A label on the working grid from all of a case's marks at once."""

from dataclasses import dataclass

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region
from gliomark.networks.model import Model
from gliomark.networks.promptable import Promptable
from gliomark.segmentation.automatic import predict, tissue_logits
from gliomark.segmentation.composition import likeliest, likeliest_tissues, with_priors
from gliomark.segmentation.from_marks import Growth, grow
from gliomark.segmentation.masks import Voxels
from gliomark.segmentation.predicted import Prediction
from gliomark.segmentation.tissues import stroke_evidence, tissue_scores


@dataclass(frozen=True, eq=False)
class Proposal:
    codes: Array
    tissues: bool
    growth: Growth
    prediction: Prediction | None
    model_version: str | None
    """Of the model, if it had a part in this."""


def propose(
    case: Case, marks: Marks, model: Model | None, also: Array | None = None, *, solid: bool = True
) -> Proposal:
    """Voxels of the mask `also` get a tissue too, though they are no part of `growth.tumour`."""
    prediction = None
    if model and isinstance(model.network, Promptable):
        prediction = Prediction.of(case, marks, model.network, also)
    growth = grow(case, marks, prediction, solid=solid)
    tumour = Voxels.of(growth.tumour if also is None else growth.tumour | also)
    marked = marks.scribbles.of(TISSUES)
    several = len(np.unique(marked.regions)) > 1
    codes, used = np.zeros(case.head.shape, np.uint8), prediction is not None
    if model and model.tissues and (prediction or not several):
        if prediction:
            logits = prediction.tissue_logits(tumour)
        else:
            logits = tissue_logits(predict(case, model), tumour)
        logits, used = with_priors(case, logits, tumour), True
        if several:
            logits = stroke_evidence(case, growth.look, tumour, marked, logits)
        tumour.write(codes, likeliest_tissues(logits))
    elif marked:
        tumour.write(codes, likeliest(tissue_scores(case, growth.look, tumour, marked)))
    else:
        tumour.write(codes, Region.WHOLE_TUMOR)
    tissues = bool(marked or (model and model.tissues))
    return Proposal(codes, tissues, growth, prediction, model.version if model and used else None)
