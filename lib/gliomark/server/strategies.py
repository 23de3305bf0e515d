"""Active learning: which case to hand out next."""

import random
import threading
import time
from contextlib import suppress
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from gliomark.cases.case import Case
from gliomark.cases.sequences import Sequence
from gliomark.errors import InputError
from gliomark.selection.informative import advice
from gliomark.selection.queue import candidates
from gliomark.server.datastore import CaseDatastore
from gliomark.server.scoring import Scorer
from gliomark.server.view import View

# For both strategies, so that two annotators who ask at once get two cases.
_handing_out = threading.Lock()
_LOOK_AHEAD_SECONDS = 4


class RandomStrategy(Strategy):  # type: ignore[misc]
    """A case goes to one user alone, and comes round to them again only after all the others.

    A request that does not `wait` for its case to be opened has it opened in the background.
    """

    def __init__(self, description: str = "Any case that has no marks yet") -> None:
        super().__init__(description)
        self._drawn: str | None = None
        self._looking_ahead: threading.Timer | None = None

    def info(self) -> dict[str, Any]:
        return {**super().info(), "config": {"sequence": [sequence.value for sequence in Sequence]}}

    def __call__(self, request: dict[str, Any], datastore: CaseDatastore) -> dict[str, Any] | None:
        catalogue, user = datastore.catalogue, request["user"]
        # A case that is still to be prepared comes before one that is done, or held.
        while catalogue.waiting and not _has_fresh(datastore, user) and catalogue.await_case():
            pass
        cases, opened = catalogue.cases, catalogue.opened
        wait = catalogue.is_small if request["wait"] is None else request["wait"]
        waiting = candidates(cases, datastore.workspace)
        while True:
            with _handing_out:
                free, own = datastore.holds.open_to(user, waiting)
                if not free and not own:
                    return None
                again = "All other waiting cases have been handed out."
                name, reason = self.pick(free) if free else (own[0], again)
                datastore.holds.take(name, user)
            datastore.last_marked = time.monotonic()
            files, wanted = cases[name], request.get("sequence")
            view = View(files, wanted if wanted in files.scans else files.sequences[0])
            with suppress(InputError):
                if wait or not opened.has_failed(files):
                    case = opened.get_ready(files) if wait else None
                    opened.open_soon(files)
                    if request["wait"] is None and not wait:
                        self._look_ahead(datastore)
                    return {"id": view.id, "reason": reason} | self.advise(view, case)
            waiting.remove(name)

    def pick(self, free: list[str]) -> tuple[str, str]:
        """A case and the reason for it. Until it is taken, the same one is picked again."""
        if self._drawn is None or self._drawn not in free:
            self._drawn = random.choice(free)
        return self._drawn, "Chosen at random."

    def advise(self, view: View, case: Case | None) -> dict[str, Any]:
        return {}

    def _look_ahead(self, datastore: CaseDatastore) -> None:
        """Once this case is under way, open the one that will be named next."""

        def open_next() -> None:
            cases = datastore.catalogue.cases
            waiting = candidates(cases, datastore.workspace)
            with _handing_out:
                if free := datastore.holds.open_to("", waiting)[0]:
                    datastore.catalogue.opened.open_soon(cases[self.pick(free)[0]])

        with _handing_out:
            if self._looking_ahead:
                self._looking_ahead.cancel()
            self._looking_ahead = threading.Timer(_LOOK_AHEAD_SECONDS, open_next)
            self._looking_ahead.daemon = True
            self._looking_ahead.start()


def _has_fresh(datastore: CaseDatastore, user: str) -> bool:
    usable = {name for name, files in datastore.catalogue.cases.items() if not files.problem}
    return bool(datastore.holds.open_to(user, list(usable - datastore.workspace.annotated()))[0])


class InformativeStrategy(RandomStrategy):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__("The unmarked case that the model would learn the most from")
        self._scorer = scorer

    def pick(self, free: list[str]) -> tuple[str, str]:
        # A case in someone's hands will soon be marked, so its like is not needed either.
        scored, ranked = self._scorer.ranking.order(free)
        if not scored:
            return super().pick(free)[0], "Chosen at random, while the waiting cases are scored."
        name, reason = next(ranked)
        note = f" {scored} of {len(free)} waiting cases are scored so far."
        return name, reason + note * (scored < len(free))

    def advise(self, view: View, case: Case | None) -> dict[str, Any]:
        advised = advice(self._scorer.of(view.files, case), view.sequence)
        self._scorer.begin()
        return advised
