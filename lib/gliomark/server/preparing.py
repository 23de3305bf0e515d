"""Serve raw scans, each as soon as it has been prepared into the workspace."""

import logging
import threading
from pathlib import Path

from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.server.catalogue import Catalogue
lazy from gliomark.preparation.batch import Batch

logger = logging.getLogger(__name__)


class PreparingCatalogue(Catalogue):
    """A study that is waiting or has failed is listed, with that as its problem."""

    def __init__(self, batch: Batch, prepared: Path) -> None:
        prepared.mkdir(exist_ok=True)
        self._problems: dict[str, str | None] = {
            name: f"{name} is waiting to be prepared. Try again in a moment."
            for name in batch.studies
        }
        super().__init__(prepared)
        self.waiting, self._progress = set(batch.studies), threading.Condition()
        self.thread = threading.Thread(target=self._prepare, args=(batch,), daemon=True)
        self.thread.start()

    def await_case(self) -> bool:
        with self._progress:
            if self.waiting:
                self._progress.wait(1)
            return bool(self.waiting) and self.thread.is_alive()

    def _prepare(self, batch: Batch) -> None:
        for outcome in batch.run(self.studies):
            self._problems[outcome.case] = outcome.problem
            self.refresh()
            with self._progress:
                self.waiting = self.waiting - {outcome.case}
                self._progress.notify_all()
            if outcome.status != "already prepared":
                logger.info("%s", outcome)

    def _find(self) -> dict[str, CaseFiles]:
        ready = find_cases(self.studies)
        return {
            name: CaseFiles(name, problem=problem or f"{name} is gone from the workspace.")
            if problem or name not in ready
            else ready[name]
            for name, problem in self._problems.items()
        }
