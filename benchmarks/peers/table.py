"""Rows of time, memory and Dice."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks import data, memory
from benchmarks.server import Server
from gliomark.cases.images import decode_image, read_image

HEADER = "| Work | By | Median time | Peak memory | WT Dice |\n|---|---|---|---|---|"

type Result = tuple[float, float | None]
"""Seconds, and whole-tumour Dice."""


def scored(reply: httpx.Response, case: str) -> Result:
    found = decode_image(reply.raise_for_status().content, case).volumes != 0
    true = read_image(data.reference(case)).volumes != 0
    dice = 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))
    return reply.elapsed.total_seconds(), float(dice)


def peak_gb(server: Server) -> float:
    """Of the server and its children, since it started or `forget_peak` was called."""
    return sum(map(memory.peak_gb, _processes(server)))


def forget_peak(server: Server) -> None:
    for pid in _processes(server):
        Path(f"/proc/{pid}/clear_refs").write_text("5")


def _processes(server: Server) -> list[int]:
    process = psutil.Process(server.process.pid)
    return [one.pid for one in (process, *process.children(recursive=True))]


def row(work: str, by: str, results: Sequence[Result], memory_gb: float | None = None) -> None:
    seconds = statistics.median(seconds for seconds, _ in results)
    scores = [dice for _, dice in results if dice is not None]
    cells = [
        f"{seconds:.3g} s",
        f"{memory_gb:.2f} GB" if memory_gb else "",
        f"{statistics.mean(scores):.3f}" if scores else "",
    ]
    print("|", " | ".join([work, by, *cells]), "|", flush=True)
