"""The cases that the server offers: listed from the studies folder, and cached once opened."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from gliomark.cases.case import Case, read_case
from gliomark.cases.geometry import Grid
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.errors import InputError, NotFoundError
from gliomark.server.view import View

OPEN_CASES = 6


class Catalogue:
    def __init__(self, studies: Path) -> None:
        self.studies = studies
        self.waiting: set[str] = set()
        """The cases that are listed, but still to be prepared."""
        # One reader, because reading is where memory peaks.
        reader = ThreadPoolExecutor(1)
        # Futures are cached, so that requests which arrive together share one reading.
        self._read = lru_cache(OPEN_CASES)(
            lambda name, _: reader.submit(read_case, self._cases[name])
        )
        self.refresh()

    def refresh(self) -> None:
        began = time.monotonic()
        self._cases = self._find()
        self._listed, self._listing_time = time.monotonic(), time.monotonic() - began

    def _find(self) -> dict[str, CaseFiles]:
        return find_cases(self.studies)

    @property
    def cases(self) -> dict[str, CaseFiles]:
        """New and removed files are noticed, while listing takes at most 1% of the time."""
        if time.monotonic() - self._listed > 100 * self._listing_time:
            self.refresh()
        return self._cases

    @property
    def ready(self) -> dict[str, CaseFiles]:
        return {name: files for name, files in self.cases.items() if name not in self.waiting}

    def view(self, image_id: str, sequence: Sequence | None = None) -> View:
        name, _, suffix = image_id.rpartition("@")
        if not {image_id, name} & self.cases.keys():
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
        reading = self._read(view.files.id, view.files.fingerprint())
        if reading.exception():
            self._read.cache_clear()  # The cause may pass.
        case = reading.result()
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
