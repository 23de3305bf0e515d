"""MONAI Label's scoring task: assess the cases in the background, between annotators' requests."""

import json
import logging
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from monailabel.interfaces.tasks.scoring import ScoringMethod

from gliomark.atomic import write_file
from gliomark.cases.case import Case, read_case
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError
from gliomark.networks.model import Model
from gliomark.selection.assessment import Assessment, assess
from gliomark.server.datastore import CaseDatastore
from gliomark.workspace.workspace import scattered

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 3


class Scorer(ScoringMethod):  # type: ignore[misc]
    """Scores are kept in the workspace, until the scans or the served model change."""

    def __init__(self, store: CaseDatastore) -> None:
        super().__init__("How much the automatic model would learn from each case")
        self._store, self._lock, self._stop = store, threading.Lock(), threading.Event()
        self._version: str | None = None
        self._scores: dict[str, Assessment | None] = {}
        self.thread = threading.Thread()

    def __call__(self, request: dict[str, Any], datastore: CaseDatastore) -> dict[str, Any]:
        """Begin, unless it is under way or there is nothing new."""
        missing = datastore.catalogue.ready.keys() - self._current()[1].keys()
        with self._lock:
            if missing and not self.thread.is_alive():
                self._stop.clear()
                self.thread = threading.Thread(target=self._run, daemon=True)
                self.thread.start()
        return self.report()

    def stop(self) -> dict[str, Any]:
        self._stop.set()
        if self.thread.is_alive():
            self.thread.join()
        return self.report()

    def report(self) -> dict[str, Any]:
        (model, scores), cases = self._current(), self._store.catalogue.ready
        scored, total = len(cases.keys() & scores.keys()), len(cases)
        idle = "DONE" if scored == total else "STOPPED"
        return {
            "status": "RUNNING" if self.thread.is_alive() else idle,
            "details": [f"{model.version} has scored {scored} of {total} cases."],
            "result": {"model_version": model.version, "scored": scored, "total": total},
        }

    def known(self) -> dict[str, Assessment]:
        return {name: score for name, score in self._current()[1].copy().items() if score}

    def of(self, files: CaseFiles, opened: Case | None = None) -> Assessment:
        model, scores = self._current()
        path = self._store.workspace.path / "scores" / f"{files.id}.json"
        key = repr((model.version, files.fingerprint()))
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        if stored.get("of") == key:
            assessment = Assessment(**stored["assessment"])
        else:
            assessment = assess(opened or read_case(files), model)
            with suppress(OSError):  # A full disk must not keep anyone from their next case.
                write_file(path, json.dumps({"of": key, "assessment": asdict(assessment)}).encode())
        scores[files.id] = assessment
        return assessment

    def _current(self) -> tuple[Model, dict[str, Assessment | None]]:
        model = self._store.workspace.models.served("auto")
        assert model  # The starter, at least.
        with self._lock:
            if model.version != self._version:
                self._version, self._scores = model.version, {}
            return model, self._scores

    def _run(self) -> None:
        while True:
            cases, scores = self._store.catalogue.ready, self._current()[1]
            if not (missing := scattered(cases.keys() - scores.keys())):
                return
            for name in missing:
                while time.monotonic() - self._store.last_marked < _QUIET_SECONDS:
                    if self._stop.wait(0.2):
                        break
                if self._stop.is_set():
                    return
                if self._current()[1] is not scores:
                    break
                try:
                    self.of(cases[name])
                except (InputError, OSError) as error:
                    logger.warning("%s cannot be scored: %s", name, error)
                    scores[name] = None
