"""MONAI Label's scoring task: assess the cases in the background, between annotators' requests."""

import logging
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from monailabel.interfaces.tasks.scoring import ScoringMethod

from gliomark.cases.case import Case
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError
from gliomark.networks.model import Model
from gliomark.selection.assessment import Assessment, assess
from gliomark.selection.informative import Ranking
from gliomark.selection.queue import candidates
from gliomark.selection.stored import read_score, write_score
from gliomark.server.datastore import CaseDatastore
from gliomark.server.priority import lower_thread
from gliomark.server.turns import in_turn
from gliomark.workspace.workspace import scattered

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 3


@dataclass(frozen=True, eq=False)
class _Scores:
    """One model's."""

    model: Model
    of: dict[str, Assessment | None] = field(default_factory=dict)
    """None for a case that cannot be scored."""
    ranking: Ranking = field(default_factory=Ranking)

    def add(self, name: str, assessment: Assessment) -> None:
        self.ranking.add(name, assessment)
        self.of[name] = assessment


class Scorer(ScoringMethod):  # type: ignore[misc]
    """Scores are kept in the workspace, until the scans or the served model change."""

    def __init__(self, store: CaseDatastore) -> None:
        super().__init__("How much the automatic model would learn from each case")
        self._store, self._lock, self._stop = store, threading.Lock(), threading.Event()
        self._scores: _Scores | None = None
        self.thread = threading.Thread()

    def __call__(self, request: dict[str, Any], datastore: CaseDatastore) -> dict[str, Any]:
        self.begin()
        return self.report()

    def begin(self) -> None:
        """Unless it is under way, or there is nothing new."""
        if (
            self.thread.is_alive()
            or self._store.catalogue.ready.keys() <= self._current().of.keys()
        ):
            return
        with self._lock:
            if not self.thread.is_alive():
                self._stop.clear()
                self.thread = threading.Thread(target=self._run, daemon=True)
                self.thread.start()

    def stop(self) -> dict[str, Any]:
        self._stop.set()
        if self.thread.is_alive():
            self.thread.join()
        return self.report()

    def report(self) -> dict[str, Any]:
        scores, cases = self._current(), self._store.catalogue.ready
        scored, total = len(cases.keys() & scores.of.keys()), len(cases)
        version, idle = scores.model.version, "DONE" if scored == total else "STOPPED"
        return {
            "status": "RUNNING" if self.thread.is_alive() else idle,
            "details": [f"{version} has scored {scored} of {total} cases."],
            "result": {"model_version": version, "scored": scored, "total": total},
        }

    @property
    def ranking(self) -> Ranking:
        return self._current().ranking

    def recall(self) -> None:
        """Take in the scores that the workspace has. No voxel is read."""
        scores, cases = self._current(), self._store.catalogue.ready
        for name in cases.keys() - scores.of.keys():
            self._recall(cases[name], scores)
        self._rank(scores)

    def of(self, files: CaseFiles, opened: Case | None) -> Assessment | None:
        """The stored score, or else a new one if the case is `opened`."""
        scores = self._current()
        stored = self._recall(files, scores)
        if stored or not opened:
            return stored
        return in_turn(lambda: self._assess(files, opened, scores))

    def _recall(self, files: CaseFiles, scores: _Scores) -> Assessment | None:
        if assessment := read_score(self._store.workspace, files, scores.model):
            scores.add(files.id, assessment)
        return assessment

    def _assess(self, files: CaseFiles, case: Case, scores: _Scores) -> Assessment:
        assessment = assess(case, scores.model)
        write_score(self._store.workspace, files, scores.model, assessment)
        scores.add(files.id, assessment)
        return assessment

    def _rank(self, scores: _Scores) -> None:
        """Work out the new distances now, so that the next request need not."""
        waiting = candidates(self._store.catalogue.cases, self._store.workspace)
        scores.ranking.order(self._store.holds.open_to("", waiting)[0])

    def _current(self) -> _Scores:
        model = self._store.workspace.models.served("auto")
        assert model  # The starter, at least.
        with self._lock:
            if not self._scores or model.version != self._scores.model.version:
                self._scores = _Scores(model)
            return self._scores

    def _run(self) -> None:
        lower_thread()
        while not self._stop.is_set():
            self.recall()
            cases, scores = self._store.catalogue.ready, self._current()
            if not (missing := scattered(cases.keys() - scores.of.keys())):
                return
            for name in missing:
                while time.monotonic() - self._store.last_marked < _QUIET_SECONDS:
                    if self._stop.wait(0.2):
                        break
                if self._stop.is_set() or self._current() is not scores:
                    break
                try:
                    if name not in scores.of:
                        files = cases[name]
                        self._assess(files, self._store.catalogue.opened.read(files), scores)
                        self._rank(scores)
                except (InputError, OSError) as error:
                    logger.warning("%s cannot be scored: %s", name, error)
                    scores.of[name] = None
