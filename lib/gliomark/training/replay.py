"""Batches for a device that takes steps faster than patches can be cut.

A thread reads cases and cuts patches, while each step draws from the latest ones. So a patch is
seen a few times, as in data echoing (Choi et al. 2019).
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch

from gliomark.training.engine import Batch

KEPT_BATCHES = 8
MOST_STEPS = 8
"""For each new batch, on average. Past that, steps would only learn the same patches by heart."""


@contextmanager
def replaying(cut: Callable[[], Batch], seed: int) -> Iterator[Callable[[], Batch]]:
    """Gives a function like `cut` that seldom waits for it."""
    gpu = torch.cuda.current_device() if torch.cuda.is_available() else -1
    # A new thread starts on the first GPU, which under torchrun may be another process's.
    with ThreadPoolExecutor(1, initializer=torch.cuda.set_device, initargs=(gpu,)) as thread:
        yield _Replay(lambda: thread.submit(cut), np.random.default_rng(seed)).batch


class _Replay:
    def __init__(self, order: Callable[[], Future[Batch]], rng: np.random.Generator) -> None:
        self._order, self._rng = order, rng
        self._coming = deque(order() for _ in range(2))  # So that the thread is never idle.
        self._kept: deque[Batch] = deque(maxlen=KEPT_BATCHES)
        self._steps_left = 0

    def batch(self) -> Batch:
        if not self._steps_left or self._coming[0].done():
            self._kept.append(self._coming.popleft().result())
            self._coming.append(self._order())
            self._steps_left = min(self._steps_left + MOST_STEPS, MOST_STEPS * KEPT_BATCHES)
        self._steps_left -= 1
        # Each place in a batch keeps its kind of patch.
        numbers = self._rng.integers(len(self._kept), size=len(self._kept[0][0]))
        chosen = [(*self._kept[number], place) for place, number in enumerate(numbers)]
        return (
            torch.stack([images[place] for images, _, place in chosen]),
            torch.stack([codes[place] for _, codes, place in chosen]),
        )
