"""Decide whether a new model replaces the served one."""

from dataclasses import dataclass

import numpy as np

from gliomark.evaluation.scores import Scores
from gliomark.networks.model import Model
from gliomark.networks.promptable import Promptable
from gliomark.training.judge import Judge

FEWEST_CASES = 2

type Report = dict[str, Scores]
"""Scores `without marks`, and `with marks` too where those depend on the model."""


@dataclass(frozen=True)
class Verdict:
    promoted: bool
    reason: str
    scores: Report
    rival: Report
    undecided: bool = False
    """Whether it is left to the user, for want of cases to judge by."""


def compare(judge: Judge, new: Model, served: Model | None) -> Verdict:
    uses = ["without marks", *["with marks"] * isinstance(new.network, Promptable)]
    scores = judge.score(
        [(model, use == "with marks") for model in (new, served) if model for use in uses]
    )
    ours, rival = (dict(zip(uses, scores[start:], strict=False)) for start in (0, len(uses)))
    return decide(new, ours, served, rival, len(judge))


def decide(new: Model, scores: Report, served: Model | None, rival: Report, cases: int) -> Verdict:
    if served is None:
        return Verdict(True, "It is the first model.", scores, rival)
    if served.tissues and not new.tissues:
        reason = f"It finds whole tumour only, while {served.version} finds tissues."
        return Verdict(False, reason, scores, rival)
    means = {use: pair for use in scores if (pair := _means(scores[use], rival[use]))}
    if cases < FEWEST_CASES or not means:
        reason = (
            f"There are too few cases to compare it with {served.version}: that takes "
            f"{FEWEST_CASES} validation cases that neither has seen, and there are {cases}. "
            "Every fifth patient is one. Whether to serve it is your choice."
        )
        return Verdict(False, reason, scores, rival, undecided=True)
    figures = "; ".join(f"{use}, {a:.3f} against {b:.3f}" for use, (a, b) in means.items())
    reason = f"Its Dice on {cases} validation cases, against that of {served.version}: {figures}."
    return Verdict(all(a >= b for a, b in means.values()), reason, scores, rival)


def _means(ours: Scores, theirs: Scores) -> tuple[float, float] | None:
    """Over the regions that both have a score for, to the digits that the user is shown."""
    pairs = [
        (a, b) for key in ours if (a := ours[key]) is not None and (b := theirs[key]) is not None
    ]
    if not pairs:
        return None
    first, second = np.mean(pairs, axis=0).round(3)
    return float(first), float(second)
