"""Rank cases by uncertainty and by how unlike the marked ones they are, and say why."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from gliomark.selection.assessment import Assessment

# Beyond this doubt, marks cannot tell the model what it lacks: where the tissues meet.
_DENSE_DOUBT = 0.2
_NOTABLE = 1.2


def rank(
    waiting: Mapping[str, Assessment], marked: Collection[Assessment]
) -> list[tuple[str, str]]:
    """Each waiting case with the reason for its place, the most informative first.

    Uncertainty and the distance to the nearest marked case count alike, each against its median.
    """
    if not waiting:
        return []
    doubt = np.array([one.uncertainty for one in waiting.values()])
    doubt /= np.median(doubt)
    novelty = np.ones(len(waiting))
    if marked:
        tree = KDTree([one.profile for one in marked])
        distances = tree.query([one.profile for one in waiting.values()])[0] + 1e-6
        novelty = distances / np.median(distances)
    names = list(waiting)
    return [
        (names[n], _reason(waiting[names[n]], doubt[n], novelty[n]))
        for n in np.argsort(-(doubt + novelty), kind="stable")
    ]


def advice(assessment: Assessment) -> dict[str, Any]:
    """Where to mark a case, and whether it deserves more than marks."""
    return {
        "uncertainty": round(assessment.uncertainty, 3),
        "center": assessment.center,
        "worth_dense_label": assessment.tissue_doubt > _DENSE_DOUBT,
    }


def _reason(assessment: Assessment, doubt: float, novelty: float) -> str:
    if assessment.center is None:
        return "The model finds no tumour in it."
    unsure = "the model is less sure of its outline than of most"
    unlike = "it is unlike the cases marked so far"
    if min(doubt, novelty) > _NOTABLE:
        return f"{unsure.capitalize()}, and {unlike}."
    if max(doubt, novelty) <= 1:
        return "No waiting case stands out."
    return f"{(unsure if doubt >= novelty else unlike).capitalize()}."
