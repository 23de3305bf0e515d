"""The cases that the server offers: listed from the studies folder, and cached once opened."""

import logging
import threading
import time
from pathlib import Path

from gliomark.cases.case import Case
from gliomark.cases.geometry import Grid
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, Listing
from gliomark.errors import InputError, NotFoundError
from gliomark.server.open_cases import OpenCases
from gliomark.server.view import View

logger = logging.getLogger(__name__)

SMALL_COHORT = 100


class Catalogue:
    def __init__(self, studies: Path) -> None:
        self.studies = studies
        self.waiting: set[str] = set()
        """The cases that are listed, but still to be prepared."""
        self.opened = OpenCases()
        self._listing, self._refreshing = Listing(studies), threading.Lock()
        self.refresh()
        threading.Thread(target=self._watch, daemon=True).start()

    def refresh(self) -> None:
        with self._refreshing:
            began = time.monotonic()
            self._cases = self._find()
            self._listed, self._listing_time = time.monotonic(), time.monotonic() - began

    def _find(self) -> dict[str, CaseFiles]:
        return self._listing.cases()

    @property
    def is_small(self) -> bool:
        return len(self._cases) <= SMALL_COHORT

    @property
    def cases(self) -> dict[str, CaseFiles]:
        """New and removed files are noticed. In a large cohort, no request waits for that."""
        if self.is_small and self._is_due():
            self.refresh()
        return self._cases

    def _is_due(self) -> bool:
        """Listing gets a twentieth of the time, or more if changes would go unseen for long."""
        pause = min(20 * self._listing_time, 3 + self._listing_time)
        return time.monotonic() - self._listed > pause

    def _watch(self) -> None:
        """Polling, unlike the system's notifications, works on network drives and through links."""
        complaint = None
        while True:
            time.sleep(1)
            try:
                if not self.is_small and self._is_due():
                    self.refresh()
                    complaint = None
            except (InputError, OSError) as error:
                if complaint != (complaint := str(error)):
                    logger.warning("The list of cases stays as it was: %s", error)

    @property
    def ready(self) -> dict[str, CaseFiles]:
        cases, waiting = self.cases, self.waiting
        return {n: files for n, files in cases.items() if n not in waiting} if waiting else cases

    def view(self, image_id: str, sequence: Sequence | None = None) -> View:
        name, _, suffix = image_id.rpartition("@")
        if self.cases.keys().isdisjoint((image_id, name)):
            self.refresh()  # Its files may have arrived a moment ago.
        cases = self._cases
        if image_id not in cases and suffix in Sequence:
            image_id, sequence = name, sequence or Sequence(suffix)
        if (files := cases.get(image_id)) is None:
            raise NotFoundError(f"There is no case {image_id[:200]!r} in the studies folder.")
        if files.problem:
            raise InputError(files.problem)
        if sequence and sequence not in files.scans:
            raise NotFoundError(f"{files.id} has no {sequence.caption} scan.")
        return View(files, sequence or files.sequences[0])

    def open(self, view: View) -> tuple[Case, Grid]:
        """The case, and the grid of the volume that the client has."""
        case = self.opened.get(view.files)
        return case, view.grid_of(case)

    def describe(self, view: View) -> dict[str, str | None]:
        """What a client needs to find the scan where it came from."""
        return {}

    def await_case(self) -> bool:
        """Wait a while for one more case to be prepared. False if none is left."""
        return False

    def catch_up(self, name: str) -> None:
        """Take in what was saved for a case elsewhere."""

    def saved(self, name: str) -> None:
        """Pass on what was saved for a case here."""
