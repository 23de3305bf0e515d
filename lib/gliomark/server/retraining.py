"""Start training by itself, once enough cases have been saved."""

import logging
import threading
from collections.abc import Callable

from gliomark.errors import InputError

logger = logging.getLogger(__name__)


class Retraining:
    """Counts distinct cases. `every` is 0 for never."""

    def __init__(self, every: int, start: Callable[[], object]) -> None:
        self._every, self._start = every, start
        self._saved: set[str] = set()
        self._lock = threading.Lock()

    def saved(self, case: str) -> bool:
        """Note a save, and say whether training began. If it cannot, the next save tries again."""
        if not self._every:
            return False
        with self._lock:
            self._saved.add(case)
            if len(self._saved) < self._every:
                return False
            try:
                self._start()
            except InputError as error:
                logger.info("Retraining waits: %s", error)
                return False
            self._saved.clear()
            return True
