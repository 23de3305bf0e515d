"""Eight simulated annotators and retraining, for 30 minutes: `python -m benchmarks.soak`.

Half of them make the page's requests, and half the stock plugin's. It fails on any error, on a save
that is not in the workspace afterwards, and if memory grows by a tenth from the middle third of the
run to the last.
"""

import json
import random
import statistics
import sys
import tempfile
import threading
import time
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks import data
from benchmarks.memory import peak_gb
from benchmarks.server import Server, running
from gliomark import Workspace, load_ellipses
from gliomark.workspace.annotations import Tag

ANNOTATORS, RUNS, GROWTH = 8, 6, 1.1


@dataclass
class Soak:
    server: Server
    seconds: float
    over: threading.Event = field(default_factory=threading.Event)
    errors: list[str] = field(default_factory=list)
    accepted: list[tuple[str, str]] = field(default_factory=list)
    """The case and the user of each label that the server acknowledged."""
    models: list[str] = field(default_factory=list)

    def annotate(self, number: int) -> None:
        user, rng = f"annotator-{number}", random.Random(number)
        while not self.over.wait(rng.uniform(5, 40)):
            try:
                (self._on_the_page if number % 2 else self._in_the_plugin)(user, rng)
            except httpx.HTTPStatusError as error:
                self.errors.append(f"{error.request.url}: {error.response.text}")
            except httpx.TransportError as error:
                self.errors.append(repr(error))

    def retrain(self) -> None:
        while not self.over.wait(0.8 * self.seconds / (RUNS + 1)):
            if len(self.accepted) < 2:
                continue
            status = self.server.train(minutes=0.2 * self.seconds / 60 / RUNS, promote="always")
            if status["status"] == "DONE":
                self.models.append(status["result"]["model_version"])
            else:
                self.errors.append(status["details"][-1])

    def _on_the_page(self, user: str, rng: random.Random) -> None:
        query = {"client_id": user}

        def send(method: str, route: str, more: Any = (), **body: Any) -> httpx.Response:
            return self.server.http.request(
                method, f"/annotator/{route}", params=query | dict(more), **body
            ).raise_for_status()

        send("GET", "cases")
        query["image"] = case = send("POST", "next").json().get("id") or self._any(rng)
        about = send("GET", "case").json()
        query["key"] = about["key"]
        send("GET", "scan")
        send("GET", "advice")
        to_frame = np.array([*about["to_frame"], [0, 0, 0, 1]])
        drawn = [e.moved(to_frame).to_json() for e in load_ellipses(data.ellipses(case))]
        for count in (1, len(drawn)):
            self.over.wait(rng.uniform(10, 40))
            marks = {"ellipses": drawn[:count]}
            label = send("POST", "label", {"edited": True, "touched": True}, json=marks).content
        self.over.wait(rng.uniform(10, 40))
        send("PUT", "work", files={"marks": json.dumps(marks).encode(), "label": label})
        self.accepted.append((case, user))

    def _in_the_plugin(self, user: str, rng: random.Random) -> None:
        server, http = self.server, self.server.http
        http.get("/info/").raise_for_status()
        sample = http.post("/activelearning/informative", json={"client_id": user})
        case = sample.raise_for_status().json().get("id") or self._any(rng)
        http.get("/datastore/image", params={"image": case}).raise_for_status()
        server.infer("auto", case, client_id=user).raise_for_status()
        for task, marks in (("ellipse", data.ellipses(case)), ("scribbles", data.scribbles(case))):
            self.over.wait(rng.uniform(10, 40))
            label = server.infer(task, case, marks, client_id=user).raise_for_status().content
        self.over.wait(rng.uniform(10, 40))
        server.save(case, "final", ("label.nii.gz", label), client_id=user).raise_for_status()
        self.accepted.append((case, user))

    def _any(self, rng: random.Random) -> str:
        """When every case is in someone's hands, two people work on one."""
        return rng.choice(data.split()["train"])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = 60 * parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as name:
        cases = data.split()["train"] + data.split()["test"]
        studies = data.link_studies(Path(name) / "studies", cases)
        workspace = Workspace(Path(name) / "workspace")
        with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
            soak, process = Soak(server, seconds), psutil.Process(server.process.pid)
            samples, end = [], time.monotonic() + seconds
            with ThreadPoolExecutor(ANNOTATORS + 1) as pool:
                work = [pool.submit(soak.annotate, number) for number in range(ANNOTATORS)]
                work.append(pool.submit(soak.retrain))
                try:
                    while time.monotonic() < end:
                        time.sleep(1)
                        rss = process.memory_info().rss / 1e9
                        samples.append((rss, process.num_threads(), process.num_fds()))
                finally:
                    soak.over.set()
            for future in work:
                future.result()
            peak = peak_gb(process.pid)
        stored = Counter(
            (case, record["user"])
            for case in cases
            for record in workspace.history(case, Tag.FINAL)
        )
    lost = (Counter(soak.accepted) - stored).total()

    print("| Part | Median memory | Highest | Threads | Open files |\n|---|---|---|---|---|")
    medians = []
    for part, rows in zip(("First", "Middle", "Last"), np.array_split(samples, 3), strict=True):
        memory, threads, files = rows.T
        medians.append(statistics.median(memory))
        print(
            f"| {part} third | {medians[-1]:.2f} GB | {memory.max():.2f} GB "
            f"| {np.median(threads):.0f} | {np.median(files):.0f} |"
        )
    print(
        f"\n{len(soak.accepted)} labels accepted, {lost} lost, {len(soak.models)} models promoted, "
        f"{len(soak.errors)} errors, a peak of {peak:.2f} GB",
        *soak.errors,
        sep="\n",
    )
    sys.exit(bool(soak.errors or lost or not soak.models or medians[2] > GROWTH * medians[1]))


if __name__ == "__main__":
    main()
