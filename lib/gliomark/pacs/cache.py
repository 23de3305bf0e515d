"""Local copies of DICOM series, of which those least recently used go when there are too many."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydicom import Dataset

from gliomark.pacs.client import Pacs
from gliomark.preparation.privacy import digest


def signature(series: Dataset) -> str:
    """Changes while the series is still arriving."""
    return f"{series.SeriesInstanceUID}:{series.get('NumberOfSeriesRelatedInstances')}"


class Cache:
    def __init__(self, pacs: Pacs, folder: Path, limit_bytes: float) -> None:
        self._pacs, self._folder, self._limit = pacs, folder, limit_bytes
        self._in_use: list[Path] = []
        self._lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def holding(self, case: str, study: str, wanted: Iterable[Dataset]) -> Iterator[Path]:
        """A folder that has at least these series of a study, and stays until the block ends."""
        folder = self._folder / case
        with self._lock:
            self._in_use.append(folder)
            folder.mkdir(mode=0o700, exist_ok=True)  # The files name the patient.
            os.utime(folder)
        try:
            for series in wanted:
                self._download(study, series, self.place(case, series.SeriesInstanceUID))
            yield folder
        finally:
            with self._lock:
                self._in_use.remove(folder)
                self._trim()

    def place(self, case: str, series_uid: str) -> Path:
        return self._folder / case / digest(series_uid)

    def _download(self, study: str, series: Dataset, place: Path) -> None:
        complete = place / f".{digest(signature(series))}"
        if complete.exists():
            return
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=place.parent) as name:
            for dataset in self._pacs.instances(study, series.SeriesInstanceUID):
                dataset.save_as(path := Path(name, f"{digest(dataset.SOPInstanceUID)}.dcm"))
                os.utime(path, (0, 0))  # So a study that is fetched again is known to be the same.
            Path(name, complete.name).touch()
            with self._lock:
                if not complete.exists():
                    shutil.rmtree(place, ignore_errors=True)
                    Path(name).rename(place)

    def _trim(self) -> None:
        total = 0
        for folder in sorted(self._folder.iterdir(), key=lambda f: -f.stat().st_mtime):
            with suppress(FileNotFoundError):  # Another thread's download has just ended.
                total += sum(path.stat().st_size for path in folder.rglob("*.dcm"))
            if total > self._limit and folder not in self._in_use:
                shutil.rmtree(folder)
