"""Active learning: which case to hand out next."""

import random
import threading
import time
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from gliomark.cases.case import read_case
from gliomark.cases.sequences import Sequence
from gliomark.errors import InputError
from gliomark.selection.queue import candidates
from gliomark.selection.uncertainty import uncertainty
from gliomark.server.catalogue import View
from gliomark.server.datastore import CaseDatastore

# A request scores cases for this long. Scores last as long as the model, so later ones go on.
_SCORING_SECONDS = 6


class RandomStrategy(Strategy):  # type: ignore[misc]
    """A case that was handed out comes round again only after all the others."""

    def __init__(
        self, offered: set[str], description: str = "Any case that has no marks yet"
    ) -> None:
        super().__init__(description)
        self._offered = offered
        self._lock = threading.Lock()

    def info(self) -> dict[str, Any]:
        return {**super().info(), "config": {"sequence": [sequence.value for sequence in Sequence]}}

    def __call__(self, request: dict[str, Any], datastore: CaseDatastore) -> dict[str, Any] | None:
        catalogue = datastore.catalogue
        with self._lock:
            cases = catalogue.cases
            waiting = candidates(cases, datastore.workspace)
            if self._offered.issuperset(waiting):
                self._offered.difference_update(waiting)
            random.shuffle(waiting)
            fresh = [name for name in waiting if name not in self._offered]
            ranked = self.rank(fresh, datastore) if fresh else []
            seen = [
                ({"id": name, "reason": "All other cases have been offered."})
                for name in waiting
                if name in self._offered
            ]
            for choice in (*ranked, *seen):
                files = cases[choice["id"]]
                self._offered.add(files.id)
                view = View(
                    files,
                    request["sequence"]
                    if request.get("sequence") in files.scans
                    else files.sequences[0],
                )
                try:
                    catalogue.open(view)  # It is then ready for the first mark.
                except InputError:
                    continue
                return choice | {"id": view.id}
        return None

    def rank(self, names: list[str], datastore: CaseDatastore) -> list[dict[str, Any]]:
        """Shuffled cases, put in order, each with a reason."""
        return [{"id": name, "reason": "Chosen at random."} for name in names]


class InformativeStrategy(RandomStrategy):
    def __init__(self, offered: set[str]) -> None:
        super().__init__(offered, "The unmarked case that the model is least sure about")
        self._scores: dict[str, float] = {}
        self._scored_by: str | None = None

    def rank(self, names: list[str], datastore: CaseDatastore) -> list[dict[str, Any]]:
        model = datastore.workspace.models.served("auto")
        if model is None:
            return [
                {"id": name, "reason": "Chosen at random: there is no model yet."} for name in names
            ]
        if model.version != self._scored_by:
            self._scores, self._scored_by = {}, model.version
        deadline = time.monotonic() + _SCORING_SECONDS
        for name in names:
            if name not in self._scores and time.monotonic() < deadline:
                try:
                    self._scores[name] = uncertainty(
                        read_case(datastore.catalogue.cases[name]), model
                    )
                except InputError:
                    self._scores[name] = 0
        scored = sum(name in self._scores for name in names)
        reason = (
            f"{model.version} is least sure of it, among {scored} of {len(names)} waiting cases."
        )
        ranked = sorted(names, key=lambda name: -self._scores.get(name, 0))
        return [
            {"id": name, "uncertainty": self._scores.get(name), "reason": reason} for name in ranked
        ]
