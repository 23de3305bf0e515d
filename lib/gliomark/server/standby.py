"""A training process that is started before it is needed, since importing torch takes seconds."""

import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from gliomark.server.priority import lower_process

type Worker = subprocess.Popen[str]


class Standby:
    """Each worker takes one job, as a line of JSON, so a run gives all of its memory back."""

    def __init__(self, studies: Path, workspace: Path) -> None:
        self._arguments = [str(studies), str(workspace)]
        self._waiting: Worker | None = None
        self._working: Worker | None = None
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Start one, unless one is waiting or working. If that fails, `take` will say why."""
        with self._lock, suppress(OSError):
            if not _alive(self._waiting) and not _alive(self._working):
                self._waiting = self._start()

    def take(self) -> Worker:
        with self._lock:
            worker = self._waiting if self._waiting and _alive(self._waiting) else self._start()
            self._waiting, self._working = None, worker
        return worker

    def close(self) -> None:
        with self._lock:
            if self._waiting:
                with self._waiting:
                    self._waiting.kill()

    def _start(self) -> Worker:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "gliomark.training.worker", *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        lower_process(worker.pid)
        return worker


def _alive(worker: Worker | None) -> bool:
    return worker is not None and worker.poll() is None
