"""An ellipse's time while the server has other work: `python -m benchmarks.load`."""

import json
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import data, linked
from benchmarks.memory import peak_gb, wait_until_idle
from benchmarks.server import Server, running

ANNOTATORS = 4


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=40, help="for each row")
    count = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as name:
        studies, workspace = Path(name, "studies"), data.held_out_workspace(Path(name, "workspace"))
        names = linked.link_cohort(studies, 200)
        linked.save_work(workspace, names[ANNOTATORS:100])
        with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
            cases = names[:ANNOTATORS]
            _annotate(server, cases, ANNOTATORS, 0)
            wait_until_idle(server.process.pid)
            print("| | Median | 95th percentile |\n|---|---|---|")
            _row("One annotator", _annotate(server, cases, count, 0.2))
            _together(server, "", cases, count)
            first_step = server.first_step(minutes=30)
            _row("One annotator, during training", _annotate(server, cases, count, 0.2))
            _together(server, ", during training", cases, count)
            steps = server.http.get("/train/").json()["progress"]["steps"]
            server.http.delete("/train/").raise_for_status()
            wait_until_idle(server.process.pid)
            server.http.post("/scoring/informative").raise_for_status()
            _row("One annotator, during scoring", _annotate(server, cases, count // 4, 3.6))
            print(f"\nTraining took its first step after {first_step:.1f} s, and {steps} in all.")
            print(f"The server's peak memory: {peak_gb(server.process.pid):.2f} GB")


def _together(server: Server, when: str, cases: list[str], count: int) -> None:
    """Each has a case, and sends the next request as soon as the last is answered."""
    with ThreadPoolExecutor(len(cases)) as pool:
        times = pool.map(lambda case: _annotate(server, [case], count // len(cases), 0), cases)
        _row(f"Four at once, with no pause{when}", [one for own in times for one in own])


def _annotate(server: Server, cases: list[str], count: int, pause: float) -> list[float]:
    """No two ellipses are the same, so that no answer comes from a cache."""
    times, rng = [], np.random.default_rng()
    for number in range(count):
        case = cases[number % len(cases)]
        ellipse = json.loads(data.ellipses(linked.original(case)).read_bytes())["ellipses"][0]
        ellipse["center"] = rng.normal(ellipse["center"], 0.1).tolist()
        time.sleep(pause * rng.uniform(0.9, 1.1))
        reply = server.infer("ellipse", case, ellipses=[ellipse], client_id=case)
        times.append(reply.raise_for_status().elapsed.total_seconds())
    return times


def _row(name: str, times: list[float]) -> None:
    median, tail = np.percentile(times, (50, 95))
    print(f"| {name} | {median:.2f} s | {tail:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
