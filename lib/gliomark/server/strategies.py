"""Active learning: which case to hand out next."""

import random
import threading
from collections.abc import Iterator
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from gliomark.cases.case import Case
from gliomark.cases.geometry import Grid
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError
from gliomark.selection.informative import advice, rank
from gliomark.selection.queue import candidates
from gliomark.server.datastore import CaseDatastore
from gliomark.server.scoring import Scorer
from gliomark.server.view import View

# For both strategies, so that two annotators who ask at once get two cases.
_handing_out = threading.Lock()


class RandomStrategy(Strategy):  # type: ignore[misc]
    """A case goes to one user alone, and comes round to them again only after all the others."""

    def __init__(self, description: str = "Any case that has no marks yet") -> None:
        super().__init__(description)

    def info(self) -> dict[str, Any]:
        return {**super().info(), "config": {"sequence": [sequence.value for sequence in Sequence]}}

    def __call__(self, request: dict[str, Any], datastore: CaseDatastore) -> dict[str, Any] | None:
        catalogue, user = datastore.catalogue, request["user"]
        # A case that is still to be prepared comes before one that is done, or held.
        while catalogue.waiting and not _has_fresh(datastore, user) and catalogue.await_case():
            pass
        cases = catalogue.cases
        waiting = candidates(cases, datastore.workspace)
        while True:
            with _handing_out:
                free, own = datastore.holds.open_to(user, waiting)
                if not free and not own:
                    return None
                random.shuffle(free)
                again = ((name, "All other waiting cases have been handed out.") for name in own)
                name, reason = next(self.ranked(free, datastore) if free else again)
                datastore.holds.take(name, user)
            files, wanted = cases[name], request.get("sequence")
            view = View(files, wanted if wanted in files.scans else files.sequences[0])
            if not request["advise"]:
                return {"id": view.id, "reason": reason}
            try:
                case, grid = datastore.catalogue.open(view)  # It is then ready for the first mark.
                advised = self.advise(files, case, grid, datastore)
                return {"id": view.id, "reason": reason} | advised
            except InputError:
                waiting.remove(name)

    def ranked(self, names: list[str], datastore: CaseDatastore) -> Iterator[tuple[str, str]]:
        """Shuffled cases, put in order, each with a reason."""
        return ((name, "Chosen at random.") for name in names)

    def advise(
        self, files: CaseFiles, case: Case, grid: Grid, datastore: CaseDatastore
    ) -> dict[str, Any]:
        return {}


def _has_fresh(datastore: CaseDatastore, user: str) -> bool:
    usable = {name for name, files in datastore.catalogue.cases.items() if not files.problem}
    return bool(datastore.holds.open_to(user, list(usable - datastore.workspace.annotated()))[0])


class InformativeStrategy(RandomStrategy):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__("The unmarked case that the model would learn the most from")
        self._scorer = scorer

    def ranked(self, names: list[str], datastore: CaseDatastore) -> Iterator[tuple[str, str]]:
        known = self._scorer.known()
        waiting = {name: known[name] for name in names if name in known}
        # A case in someone's hands will soon be marked, so its like is not needed either.
        taken = [known[name] for name in known.keys() - waiting.keys()]
        note = f" {len(waiting)} of {len(names)} waiting cases are scored so far."
        for name, reason in rank(waiting, taken):
            yield name, reason + note * (len(waiting) < len(names))
        yield names[0], "Chosen at random, while the waiting cases are scored."

    def advise(
        self, files: CaseFiles, case: Case, grid: Grid, datastore: CaseDatastore
    ) -> dict[str, Any]:
        advised = advice(self._scorer.of(files, case))
        self._scorer({}, datastore)
        center = advised["center"]
        return advised | {"slice": center and grid.axial_slice(center)}
