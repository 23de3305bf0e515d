"""Keep the server's memory bounded, however many requests come at once and however long it runs."""

import ctypes
import os
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# glibc's mallopt. With a heap for each thread, the memory that one request frees is of no use to
# the next. And memory that is handed back to the system has to be faulted in again.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 400 * 2**20}
# torch keeps a compiled convolution for each shape that it meets, in two caches of 1,024. Every
# lesion brings new shapes, and their entries pin the freed memory between them.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}

# More at once would only share the same cores.
_workers = ThreadPoolExecutor(2)


def tune_allocation() -> None:
    """Before the first convolution."""
    for name, size in _KERNEL_CACHES.items():
        os.environ.setdefault(name, size)
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(option, value)


def in_turn[T](work: Callable[[], T]) -> T:
    """Do a request's heavy work, once fewer than two others are doing theirs."""
    return _workers.submit(work).result()
