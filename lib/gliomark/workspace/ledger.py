"""What is saved for each case, held in memory and in step with every process that saves."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from gliomark.stamps import Stamp, stamp


class Ledger[T]:
    """Each save adds its case's id to a journal, so only those cases are looked at again.

    The journal is no record: without it, every case's folder is read.
    """

    def __init__(self, folder: Path, journal: Path, read: Callable[[str], list[T]]) -> None:
        self._folder, self._journal, self._read = folder, journal, read
        self._saved: dict[str, list[T]] = {}
        self._unsure: set[str] = set()
        """Those that were saved here, and those whose folder held nothing and may be filling."""
        self._stamp: Stamp | None = None
        self._offset = 0
        self._lock = threading.Lock()

    def note(self, case_id: str) -> None:
        with self._lock:
            self._unsure.add(case_id)
        with suppress(OSError), self._journal.open("ab") as file:  # The work itself is saved.
            file.write(b"/%b/" % os.fsencode(case_id))  # No id holds a slash.

    def current(self) -> Mapping[str, list[T]]:
        """The cases that have anything. A mapping that was returned is never changed."""
        with self._lock:
            noted, offset = self._news()
            now, saved = stamp(self._folder), self._saved
            doubted = self._unsure | noted
            if now != self._stamp:
                names = os.listdir(self._folder) if now else []  # noqa: PTH208  (thousands of them)
                doubted |= saved.keys() ^ set(names)
            found = {name: self._read(name) for name in doubted}
            if any(saved.get(name, []) != held for name, held in found.items()):
                self._saved = {name: held for name, held in (saved | found).items() if held}
            self._unsure = {n for n in found if not found[n] and (self._folder / n).is_dir()}
            self._stamp, self._offset = now, offset
            return self._saved

    def _news(self) -> tuple[set[str], int]:
        """The ids that were added since the last look, and where they end."""
        try:
            with self._journal.open("rb") as file:
                if file.seek(0, os.SEEK_END) < self._offset:
                    return set(self._saved), 0
                file.seek(self._offset)
                return set(os.fsdecode(file.read()).split("/")) - {"", ".", ".."}, file.tell()
        except FileNotFoundError:
            return set(self._saved if self._offset else ()), 0
