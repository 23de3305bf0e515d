"""The cases that the server holds in memory."""

import threading
from collections import OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from gliomark.cases.case import Case, read_case
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError

# Eight adult heads: four annotators' cases, and their next ones. What is derived adds half.
IMAGE_BYTES = 220e6
_MOST_QUEUED = 4

type _Key = tuple[str, str]


class OpenCases:
    """Those least recently used go first. A case whose scans have changed is read again."""

    def __init__(self) -> None:
        self._held: OrderedDict[_Key, Case] = OrderedDict()
        self._failed: set[_Key] = set()
        self._queued: deque[CaseFiles] = deque(maxlen=_MOST_QUEUED)
        self._background = ThreadPoolExecutor(1)
        # One reading at a time, because that is where memory peaks.
        self._reading, self._holding = threading.Lock(), threading.Lock()

    def get(self, files: CaseFiles) -> Case:
        key = _key(files)
        if case := self._find(key):
            return case
        with self._reading:
            if case := self._find(key):  # Requests that arrive together share one reading.
                return case
            case = self.read(files)
            with self._holding:
                while self._held and _size(case, *self._held.values()) > IMAGE_BYTES:
                    self._held.popitem(last=False)
                self._held[key] = case
        return case

    def read(self, files: CaseFiles) -> Case:
        """A case that is not kept."""
        key = _key(files)
        try:
            case = read_case(files)
        except InputError:
            self._failed.add(key)
            raise
        self._failed.discard(key)
        return case

    def has_failed(self, files: CaseFiles) -> bool:
        """Whether these scans could not be read when that was last tried."""
        return _key(files) in self._failed

    def get_ready(self, files: CaseFiles) -> Case:
        """`get`, with all that a first mark needs worked out."""
        case = self.get(files)
        _ = case.coarse, case.coarse_asymmetry
        return case

    def open_soon(self, files: CaseFiles) -> None:
        """`get_ready` in the background. The latest wish comes first, and old ones are dropped."""
        self._queued.append(files)
        self._background.submit(self._open_latest)

    def _open_latest(self) -> None:
        if self._queued:
            with suppress(InputError):  # Whoever asks for the case will be told.
                self.get_ready(self._queued.pop())

    def _find(self, key: _Key) -> Case | None:
        with self._holding:
            if key in self._held:
                self._held.move_to_end(key)
            return self._held.get(key)


def _key(files: CaseFiles) -> _Key:
    return files.id, files.fingerprint()


def _size(*cases: Case) -> int:
    return sum(case.image.nbytes for case in cases)
