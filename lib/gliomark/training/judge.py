"""Score models on the validation cases, with and without marks."""

from dataclasses import dataclass

import numpy as np
from ignite.engine import Engine

from gliomark.errors import InputError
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
    """Scores on up to `most` validation cases. Only voxels that their labels or marks settle count.

    It holds one case at a time, so it costs training neither memory nor time at its start.
    """

    def __init__(self, cohort: Cohort, most: int) -> None:
        self._cohort, self.candidates = cohort, sorted(cohort.cases)[:most]

    def __len__(self) -> int:
        """How many of the candidates could be scored so far."""
        return len(self._cohort.used)

    def score(self, trials: list[tuple[Model, bool]]) -> list[Scores]:
        """Each model's mean scores, with marks or without."""
        scores: list[list[Scores]] = [[] for _ in trials]

        def ask(_: Engine, name: str) -> None:
            if question := self._cohort.read(name, _question):
                for own, (model, marked) in zip(scores, trials, strict=True):
                    model.network.eval()
                    own.append(_score(model, question, marked))

        if self.candidates:
            Engine(ask).run(self.candidates)
        return [mean_scores(own) for own in scores]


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
