"""Score models on the validation cases, with and without marks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ignite.engine import Engine

from gliomark.errors import ConflictError, InputError
from gliomark.evaluation.scores import Scores, mean_scores, score_codes
from gliomark.marks.marks import Marks
from gliomark.marks.simulate import simulate_ellipses
from gliomark.networks.model import Model
from gliomark.segmentation.automatic import segment_automatically
from gliomark.segmentation.proposal import propose
from gliomark.training.examples import Example
from gliomark.training.recipe import Cohort


@dataclass(frozen=True, eq=False)
class _Question:
    example: Example
    prompt: Marks
    """Less than all of its marks, so that they do not give the answer away."""


class Judge:
    """Holds up to `most` validation cases. Only voxels that their labels or marks settle count."""

    def __init__(self, cohort: Cohort, most: int) -> None:
        self._cohort, self.candidates = cohort, sorted(cohort.cases)[:most]

    @cached_property
    def _questions(self) -> list[_Question]:
        """Read when first needed, so that training begins at once."""
        try:
            return self._cohort.pool(_question, "a target", self.candidates, share=False).fill()
        except ConflictError:
            return []

    def __len__(self) -> int:
        return len(self._questions)

    def score(self, model: Model, *, marked: bool = False) -> Scores:
        scores: list[Scores] = []
        model.network.eval()
        if self._questions:
            Engine(lambda _, one: scores.append(_score(model, one, marked))).run(self._questions)
        return mean_scores(scores)


def _question(example: Example) -> _Question | None:
    marks, label = example.marks, example.label
    if marks.ellipses:
        return _Question(example, Marks(marks.ellipses[:1]))
    if label:
        drawn = simulate_ellipses(label, np.random.default_rng(0)) if label.codes.any() else []
        return _Question(example, Marks(tuple(drawn[:1])))
    if not marks.scribbles.tumour:
        return None
    strokes = marks.scribbles
    kept = strokes.markers % 2 == strokes.tumour.markers[0] % 2
    return _Question(example, Marks(scribbles=strokes[kept]))


def _score(model: Model, question: _Question, marked: bool) -> Scores:
    example = question.example
    case, target = example.case, example.target.codes
    try:
        if marked and question.prompt:
            codes = propose(case, question.prompt, model).codes
        else:
            codes = segment_automatically(case, model)
    except InputError:
        return {}
    known = (target != 0) & case.head
    return score_codes(codes[known], target[known], tissues=model.tissues and example.tissues)
