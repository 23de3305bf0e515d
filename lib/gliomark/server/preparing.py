"""Serve raw scans, each as soon as it has been prepared into the workspace."""

import logging
import threading
from pathlib import Path

from gliomark.cases.studies import CaseFiles
from gliomark.server.catalogue import Catalogue
lazy from gliomark.preparation.batch import Batch

logger = logging.getLogger(__name__)


class PreparingCatalogue(Catalogue):
    """A study that is waiting or has failed is listed, with that as its problem."""

    def __init__(self, batch: Batch, prepared: Path) -> None:
        prepared.mkdir(exist_ok=True)
        self._names = list(batch.studies)
        self._problems: dict[str, str | None] = {}
        super().__init__(prepared)
        self.thread = threading.Thread(target=self._prepare, args=(batch,), daemon=True)
        self.thread.start()

    def await_case(self) -> bool:
        self.thread.join(0.5)
        self.refresh()
        return self.thread.is_alive()

    def _prepare(self, batch: Batch) -> None:
        for outcome in batch.run(self.studies):
            self._problems[outcome.case] = outcome.problem
            if outcome.status != "already prepared":
                logger.info("%s", outcome)

    def _find(self) -> dict[str, CaseFiles]:
        # In this order, because a case may become ready in between.
        problems, ready = dict(self._problems), super()._find()
        self.waiting = set(self._names) - problems.keys()
        for name in self.waiting:
            problems[name] = f"{name} is waiting to be prepared. Try again in a moment."
        return {
            name: CaseFiles(name, problem=problems[name] or f"{name} is gone from the workspace.")
            if problems[name] or name not in ready
            else ready[name]
            for name in self._names
        }
