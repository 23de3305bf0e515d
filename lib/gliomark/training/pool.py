"""A bounded set of prepared cases that turns over, so that memory does not grow with the cohort."""

import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from gliomark.errors import ConflictError

CAPACITY = 32
"""A case is held at 1 mm and cropped to the head, so any scan of it takes 40 to 60 MB."""
# The share of the run that may go to reading: more while the pool fills than once it is full.
_FILLING, _TURNING_OVER = 0.7, 0.2


class Pool[T]:
    """`prepare` turns a case id into what a sampler needs, or None if the case is of no use."""

    def __init__(
        self,
        ids: Sequence[str],
        prepare: Callable[[str], T | None],
        rng: np.random.Generator,
        need: str,
        capacity: int = CAPACITY,
    ) -> None:
        self._waiting = deque(ids[index] for index in rng.permutation(len(ids)).tolist())
        self._held: deque[tuple[str, T]] = deque()
        self._prepare, self._rng, self._capacity = prepare, rng, capacity
        self._started, self._reading = time.monotonic(), 0.0
        while self._waiting and not self._held:
            self._read_next()
        if not self._held:
            raise ConflictError(f"No training case has {need}.")

    def draw(self, count: int) -> list[T]:
        share = _FILLING if len(self._held) < self._capacity else _TURNING_OVER
        if self._waiting and self._reading <= share * (time.monotonic() - self._started):
            self._read_next()
        return [self._held[index][1] for index in self._rng.integers(len(self._held), size=count)]

    def fill(self) -> list[T]:
        """Read as many cases as fit, now."""
        while self._waiting and len(self._held) < self._capacity:
            self._read_next()
        return [item for _, item in self._held]

    def _read_next(self) -> None:
        began, name = time.monotonic(), self._waiting.popleft()
        if (item := self._prepare(name)) is not None:
            self._held.append((name, item))
        if len(self._held) > self._capacity:
            self._waiting.append(self._held.popleft()[0])
        self._reading += time.monotonic() - began
