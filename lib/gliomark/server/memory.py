"""Keep the server's memory bounded, however many requests come at once and however long it runs."""

import ctypes
import os
import platform
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil

# glibc's mallopt. With a heap for each thread, the memory that one request frees is of no use to
# the next. And memory that is handed back to the system has to be faulted in again.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 400 * 2**20}
_TRIM_ABOVE_BYTES = 1.5e9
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
        glibc = ctypes.CDLL(None)
        for option, value in _MALLOC.items():
            glibc.mallopt(option, value)
        threading.Thread(target=_keep_trimming, args=(glibc,), daemon=True).start()


def _keep_trimming(glibc: ctypes.CDLL) -> None:
    """By itself, glibc hands back only the top of the heap, and none of the gaps below."""
    process = psutil.Process()
    while True:
        time.sleep(0.5)
        if process.memory_info().rss > _TRIM_ABOVE_BYTES:
            glibc.malloc_trim(0)


def in_turn[T](work: Callable[[], T]) -> T:
    """Do a request's heavy work, once fewer than two others are doing theirs."""
    return _workers.submit(work).result()
