"""Keep a long-running process from holding on to memory that it has freed."""

import ctypes
import os
import platform
import threading
import time

import psutil

SERVER_BYTES, TRAINING_BYTES = 1.5e9, 3e9

# glibc's mallopt. With a heap for each thread, the memory that one request frees is of no use to
# the next. And memory that is handed back to the system has to be faulted in again.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 400 * 2**20}
# torch keeps a compiled convolution for each shape that it meets, in two caches of 1,024. Every
# lesion brings new shapes, and their entries pin the freed memory between them.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}


def reuse_freed_memory(up_to_bytes: float) -> None:
    """While the process holds more, freed memory goes back. Call it before any convolution."""
    for name, size in _KERNEL_CACHES.items():
        os.environ.setdefault(name, size)
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        for option, value in _MALLOC.items():
            glibc.mallopt(option, value)
        threading.Thread(target=_keep_trimming, args=(glibc, up_to_bytes), daemon=True).start()


def _keep_trimming(glibc: ctypes.CDLL, above_bytes: float) -> None:
    """By itself, glibc hands back only the top of the heap, and none of the gaps below."""
    process = psutil.Process()
    while True:
        time.sleep(0.5)
        if process.memory_info().rss > above_bytes:
            glibc.malloc_trim(0)
