"""Score models on the validation cases, and decide which one is served."""

import numpy as np
from ignite.engine import Engine

from gliomark.errors import ConflictError, InputError
from gliomark.evaluation.scores import Scores, mean_scores, score_codes
from gliomark.marks.regions import Region
from gliomark.networks.model import Model
from gliomark.segmentation.automatic import segment_automatically
from gliomark.training.examples import Example
from gliomark.training.recipe import Cohort


class Judge:
    """Holds up to `most` validation cases. Only voxels that their labels or marks settle count."""

    def __init__(self, cohort: Cohort, most: int) -> None:
        try:
            pool = cohort.pool(_with_target, "a target", sorted(cohort.cases)[:most])
        except ConflictError:
            self.examples: list[Example] = []
        else:
            self.examples = pool.fill()

    def score(self, model: Model) -> Scores:
        scores: list[Scores] = []
        model.network.eval()
        if self.examples:
            Engine(lambda _, example: scores.append(_score(model, example))).run(self.examples)
        return mean_scores(scores)


def verdict(new: Model, scores: Scores, served: Model | None, rival: Scores) -> tuple[bool, str]:
    """Whether a new model should replace the served one, and why."""
    if served is None:
        return True, "It is the first model."
    if served.tissues and not new.tissues:
        return False, f"It finds whole tumour only, while {served.version} finds tissues."
    pairs = [
        (a, b) for key in scores if (a := scores[key]) is not None and (b := rival[key]) is not None
    ]
    if not pairs:
        return True, "There is no validation case yet to compare it on: every fifth patient is one."
    ours, theirs = np.mean(pairs, axis=0)
    return bool(
        ours >= theirs
    ), f"Its validation Dice is {ours:.3f}, against {theirs:.3f} for {served.version}."


def _with_target(example: Example) -> Example | None:
    return example if example.label or (example.target % Region.BACKGROUND).any() else None


def _score(model: Model, example: Example) -> Scores:
    known = (example.target != 0) & example.case.head
    try:
        codes = segment_automatically(example.case, model)[known]
    except InputError:
        return {}
    return score_codes(codes, example.target[known], tissues=model.tissues and example.tissues)
