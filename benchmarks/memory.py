"""The peak memory of a server and of its training process, on Linux."""

import re
import time
from pathlib import Path

import psutil


def peak_gb(pid: int) -> float:
    """The most that a process has had resident, its libraries included. 0 once it has ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except FileNotFoundError, ProcessLookupError:
        return 0
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", status))) * 1024e-9


def private_gb(pid: int) -> float:
    """What a process has now, and shares with no other."""
    return float(psutil.Process(pid).memory_full_info().uss) * 1e-9


def wait_until_idle(pid: int) -> None:
    """Until a process and its children have finished starting up."""

    def seconds() -> float:
        process = psutil.Process(pid)
        return sum(sum(one.cpu_times()[:2]) for one in (process, *process.children()))

    before = -1.0
    while seconds() - before > 0.1:
        before = seconds()
        time.sleep(1)
