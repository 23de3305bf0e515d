"""Serve raw scans, each as soon as it has been prepared into the workspace."""

import logging
import threading
from pathlib import Path

from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.server.catalogue import Catalogue
from gliomark.workspace.workspace import Workspace
lazy from gliomark.preparation.batch import Batch
lazy from gliomark.preparation.raw import dicom_studies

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
        self.thread = threading.Thread(target=self._prepare, args=(batch,), daemon=True)
        self.thread.start()

    def _prepare(self, batch: Batch) -> None:
        for outcome in batch.run(self.studies):
            self._problems[outcome.case] = outcome.problem
            if outcome.status != "already prepared":
                logger.info("%s", outcome)

    def _find(self) -> dict[str, CaseFiles]:
        # In this order, because a case may become ready in between.
        problems, ready = dict(self._problems), find_cases(self.studies)
        return {
            name: CaseFiles(name, problem=problem or f"{name} is gone from the workspace.")
            if problem or name not in ready
            else ready[name]
            for name, problem in problems.items()
        }


def open_catalogue(studies: Path, workspace: Workspace, conf: dict[str, str]) -> Catalogue:
    """A folder is prepared if it holds only DICOM, or if `prepare` is `always`."""
    if conf.get("prepare") != "always":
        catalogue = Catalogue(studies)
        if any(files.scans for files in catalogue.cases.values()) or not dicom_studies(studies):
            return catalogue
    batch = Batch(studies, conf.get("choose", "").splitlines())
    return PreparingCatalogue(batch, workspace.path / "prepared")
