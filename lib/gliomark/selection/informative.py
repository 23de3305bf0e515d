"""Rank cases by uncertainty and by how unlike the marked ones they are, and say why."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from gliomark.cases.geometry import Array
from gliomark.selection.assessment import Assessment

# Beyond this doubt, marks cannot tell the model what it lacks: where the tissues meet.
_DENSE_DOUBT = 0.2
_NOTABLE = 1.2
_PAIRS_AT_ONCE = 10**6


class Ranking:
    """Assessed cases, each with the distance to its nearest marked one.

    Only the distances that a change touches are worked out again.
    """

    def __init__(self, assessments: Mapping[str, Assessment] = {}) -> None:
        self._added, self._lock = deque(assessments.items()), threading.Lock()
        self._rows: dict[str, int] = {}
        self._cases: list[tuple[str, Assessment]] = []
        self._profiles, self._uncertainty = np.empty((0, 0)), np.empty(0)
        self._marked = np.empty(0, bool)
        self._nearest, self._distance = np.empty(0, int), np.empty(0)
        """Those of the waiting cases: a row, or −1 for none yet, and how far it is."""

    def add(self, name: str, assessment: Assessment) -> None:
        """A case keeps the first one that it is given."""
        self._added.append((name, assessment))

    def order(self, waiting: Iterable[str]) -> tuple[int, Iterator[tuple[str, str]]]:
        """How many waiting cases are assessed, and those with the reason for their place, the most
        informative first. Every other case counts as marked.

        Uncertainty and the distance to the nearest marked case count alike, each against its
        median.
        """
        with self._lock:
            self._take_in()
            rows = np.array([self._rows[name] for name in waiting if name in self._rows], int)
            if not len(rows):
                return 0, iter(())
            distances, doubt = self._distances(rows) + 1e-6, self._uncertainty[rows]
        doubt, novelty = doubt / np.median(doubt), distances / np.median(distances)

        def explained(place: int) -> tuple[str, str]:
            name, assessment = self._cases[rows[place]]
            return name, _reason(assessment, doubt[place], novelty[place])

        return len(rows), map(explained, np.argsort(-(doubt + novelty), kind="stable"))

    def _take_in(self) -> None:
        known = len(self._cases)
        while self._added:
            name, assessment = self._added.popleft()
            if self._rows.setdefault(name, len(self._cases)) == len(self._cases):
                self._cases.append((name, assessment))
        if new := [assessment for _, assessment in self._cases[known:]]:
            profiles = np.array([one.profile for one in new])
            self._profiles = np.concatenate([self._profiles, profiles]) if known else profiles
            self._uncertainty = np.append(self._uncertainty, [one.uncertainty for one in new])
            self._marked = np.append(self._marked, np.zeros(len(new), bool))
            self._nearest = np.append(self._nearest, np.full(len(new), -1))
            self._distance = np.append(self._distance, np.zeros(len(new)))

    def _distances(self, waiting: Array) -> Array:
        marked = np.ones(len(self._cases), bool)
        marked[waiting] = False
        self._nearest[marked | ~marked[self._nearest]] = -1
        unknown = self._nearest[waiting] < 0
        self._distance[waiting[unknown]] = np.inf
        self._compare(waiting[unknown], np.flatnonzero(marked))
        self._compare(waiting[~unknown], np.flatnonzero(marked & ~self._marked))
        self._marked = marked
        return self._distance[waiting] if marked.any() else np.ones(len(waiting))

    def _compare(self, rows: Array, others: Array) -> None:
        if not len(rows) or not len(others):
            return
        theirs = self._profiles[others]
        for some in np.array_split(rows, 1 + len(rows) * len(others) // _PAIRS_AT_ONCE):
            distances = cdist(self._profiles[some], theirs)
            nearer = distances.min(axis=1) < self._distance[some]
            self._nearest[some[nearer]] = others[distances.argmin(axis=1)[nearer]]
            self._distance[some[nearer]] = distances.min(axis=1)[nearer]


def advice(assessment: Assessment | None, sequence: str) -> dict[str, Any]:
    """Where to mark a case, and whether it deserves more than marks."""
    if assessment is None:
        return {"uncertainty": None, "center": None, "slice": None, "worth_dense_label": False}
    return {
        "uncertainty": round(assessment.uncertainty, 3),
        "center": assessment.center,
        "slice": assessment.slices.get(sequence),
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
