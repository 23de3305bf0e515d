"""The cases that the server offers: listed from the studies folder, and cached once opened."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gliomark.cases.case import Case, read_case, read_scans
from gliomark.cases.geometry import Grid
from gliomark.cases.images import encode_image, extension_of, read_file
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.errors import InputError, NotFoundError

OPEN_CASES = 6


@dataclass(frozen=True)
class View:
    """A case as a one-volume client sees it: `CASE` is its FLAIR, and `CASE@t1ce` its T1ce."""

    files: CaseFiles
    sequence: Sequence

    @property
    def id(self) -> str:
        default = self.sequence is self.files.sequences[0]
        return self.files.id if default else f"{self.files.id}@{self.sequence}"

    @property
    def file_name(self) -> str:
        """Unique to the case, because Slicer reuses any cached file of the same name."""
        source = self.files.scans[self.sequence]
        extension = extension_of(source.path.name) if source.channel is None else ".nii.gz"
        return f"{self.files.id}_{self.sequence}{extension}"

    def content(self) -> bytes:
        """The scan's own file, or the one channel of it if it is 4D."""
        source = self.files.scans[self.sequence]
        if source.channel is None:
            return read_file(source.path)
        return encode_image(*read_scans(self.files, [self.sequence])[self.sequence], ".nii.gz")


class Catalogue:
    def __init__(self, studies: Path) -> None:
        self.studies = studies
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

    def view(self, image_id: str, sequence: Sequence | None = None) -> View:
        name, _, suffix = image_id.rpartition("@")
        cases = self.cases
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
        return case, case.grids[view.sequence]
