"""Answers, start-up and memory on large cohorts: `python -m benchmarks.cohort`."""

import itertools
import json
import shutil
import statistics
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import httpx
import psutil

from benchmarks import data, linked
from benchmarks.memory import peak_gb, private_gb, wait_until_idle
from benchmarks.server import Server, running

REQUESTS = {
    "`/info`": ("GET", "/info/"),
    "The page's worklist": ("GET", "/annotator/cases?client_id=ann"),
    "The page's next case": ("POST", "/annotator/next?client_id=ann"),
    "`/activelearning/random`": ("POST", "/activelearning/random"),
    "`/activelearning/informative`": ("POST", "/activelearning/informative"),
    "`/datastore/?output=all`": ("GET", "/datastore/?output=all"),
}
WORKED = 0.8


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[1251, 12510])
    parser.add_argument("--states", nargs="+", choices=["new", "worked"], default=["new", "worked"])
    parser.add_argument("--minutes", type=float, default=0, help="of training, for its memory")
    parser.add_argument("--model", default="auto", help="the one to train")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the cohorts, to use again")
    arguments, columns = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for count, state in itertools.product(arguments.cases, arguments.states):
            if not (folder := Path(arguments.keep or scratch, f"{count}-{state}")).exists():
                _build(folder, count, worked=state == "worked")
            columns[f"{count:,}, {state}"] = _column(folder, arguments.model, arguments.minutes)
        print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
        for row in max(columns.values(), key=len):
            cells = [column.get(row, "") for column in columns.values()]
            print(f"| {row} |", " | ".join(cells), "|", flush=True)


def _build(folder: Path, count: int, *, worked: bool) -> None:
    workspace = data.held_out_workspace(folder / "workspace")
    names = linked.link_cohort(folder / "studies", count)
    if worked:
        linked.save_work(workspace, names[: round(WORKED * count)])
        linked.save_scores(workspace, folder / "studies")


def _column(folder: Path, model: str, minutes: float) -> dict[str, str]:
    studies, began = folder / "studies", time.perf_counter()
    with running("serve", "--studies", studies, "--workspace", folder / "workspace") as server:
        status = server.http.get("/info/").raise_for_status().json()["datastore"]
        column = {"Start-up, to the first `/info`": f"{time.perf_counter() - began:.1f} s"}
        wait_until_idle(pid := server.process.pid)
        for row, request in REQUESTS.items():
            times = [_ms(server.http.request(*request)) for _ in range(20)]
            column[row] = f"{statistics.median(times):.0f} / {max(times):.0f} ms"
        column |= _first_ellipses(server) | _noticing(server, studies, status["total"])
        column["The server's peak memory"] = f"{peak_gb(pid):.2f} GB"
        if status["completed"]:
            (child,) = psutil.Process(pid).children()
            column["The waiting trainer's own memory"] = f"{private_gb(child.pid):.2f} GB"
            column |= _training(server, child.pid, model, minutes)
    return column


def _ms(reply: httpx.Response) -> float:
    return reply.raise_for_status().elapsed.total_seconds() * 1000


def _first_ellipses(server: Server) -> dict[str, str]:
    """Each case is marked a second after it is named, and the next is asked for 5 s later."""
    first, later = [], []
    time.sleep(6)
    for _ in range(5):
        name = server.http.post("/activelearning/informative").json()["id"]
        ellipses = json.loads(data.ellipses(linked.original(name)).read_bytes())["ellipses"]
        time.sleep(1)
        first.append(_ms(server.infer("ellipse", name, ellipses=ellipses[:1])))
        later.append(_ms(server.infer("ellipse", name, ellipses=ellipses[1:2])))
        time.sleep(5)
    return {
        "An ellipse, 1 s after its case is named": f"{statistics.median(first):.0f} ms",
        "Another ellipse on that case": f"{statistics.median(later):.0f} ms",
    }


def _noticing(server: Server, studies: Path, count: int) -> dict[str, str]:
    def seconds(change: Callable[[], object], total: int) -> str:
        change()
        began = time.perf_counter()
        while server.http.get("/datastore/").json()["total"] != total:
            time.sleep(0.1)
        return f"{time.perf_counter() - began:.1f} s"

    new, real = studies / "new", data.split()["train"][0]
    return {
        "A new case is listed after": seconds(lambda: data.link_case(new, real), count + 1),
        "A removed case is gone after": seconds(lambda: shutil.rmtree(new), count),
    }


def _training(server: Server, pid: int, model: str, minutes: float) -> dict[str, str]:
    server.http.delete("/scoring/").raise_for_status()
    seconds = server.first_step(model, minutes=minutes or 5, resume=False)
    rows, peak = {"`/train` to its first step": f"{seconds:.1f} s"}, 0.0
    if minutes:
        while server.http.get("/train/").json().get("progress", {"done": 1})["done"] < 1:
            peak = max(peak, peak_gb(pid))
            time.sleep(0.2)
        rows["Training's peak memory"] = f"{peak:.2f} GB"
    return rows


if __name__ == "__main__":
    main()
