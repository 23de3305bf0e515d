"""Requests take turns at heavy work: more at once would share the same cores, and add memory."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_workers = ThreadPoolExecutor(2)


def in_turn[T](work: Callable[[], T]) -> T:
    return _workers.submit(work).result()
