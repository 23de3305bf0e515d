"""Annotators come first: training and scoring get the processor time that they leave."""

import os
import sys
import threading
from contextlib import suppress

import psutil

_NICE = 10


def lower_process(pid: int) -> None:
    with suppress(psutil.Error):
        psutil.Process(pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", _NICE))


def lower_thread() -> None:
    """The calling thread, and those that it starts. Only on Linux has each its own priority."""
    if sys.platform == "linux":
        with suppress(PermissionError):  # It is lower already.
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICE)
