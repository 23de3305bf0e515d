"""Annotators come first: training and scoring get the processor time that they leave."""

import os
import sys
from contextlib import suppress

import psutil

_NICER_BY = 10


def lower_process(pid: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        process.nice(getattr(psutil, "IDLE_PRIORITY_CLASS", process.nice() + _NICER_BY))


def lower_thread() -> None:
    """The calling thread, and those that it starts. Only on Linux has each its own priority."""
    if sys.platform == "linux":
        os.nice(_NICER_BY)
