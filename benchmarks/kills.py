"""Kill gliomark while it saves, trains and promotes: `python -m benchmarks.kills`.

All kills are SIGKILL, at a random moment, on one workspace. Most are of a fork of this process
that does one kind of work without a pause. The rest are of a server that does all three at once.
"""

import itertools
import json
import multiprocessing
import random
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
import safetensors.torch
import torch

import gliomark
from benchmarks.server import Server, running
from benchmarks.small import small_studies
from gliomark import Ellipse, Label, Workspace
from gliomark.marks.ellipse_files import encode_ellipses
from gliomark.marks.marks import Marks
from gliomark.training import auto, checkpoint
from gliomark.workspace.annotations import Tag

type Acknowledged = dict[str, Any]
"""A `user` with the versions that were `saved`, or a model that is now `served`."""


class Trial:
    """What is saved follows from the user's name, so that any version can be checked."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.studies, self.path = small_studies(folder / "studies", 2), folder / "workspace"
        self.case, self.rng = gliomark.load_case(self.studies / "small-1"), random.Random(seed)
        self.acknowledged: list[Acknowledged] = []
        self._checked: set[Path] = set()

    def ellipses(self, user: int) -> list[Ellipse]:
        return [Ellipse([0, 0, 0], np.diag([5 + user % 97 / 10, 6, 0])[:2])]

    def label(self, user: int) -> Label:
        codes = np.zeros(self.case.grid.shape, np.uint8)
        codes[19:29, 24:34, 16:26] = np.random.default_rng(user).integers(1, 4, (10, 10, 10))
        return Label(codes, self.case.grid, tissues=True)

    def saves(self) -> Iterator[Acknowledged]:
        workspace = Workspace(self.path)
        for user in itertools.count(self.rng.randrange(10**9)):
            marks, label = Marks(tuple(self.ellipses(user))), self.label(user)
            saved = workspace.replace_marks(self.case, marks, str(user), label)
            yield {"user": str(user), "saved": saved}

    def training(self) -> Iterator[Acknowledged]:
        while True:
            record = gliomark.train(self.studies, self.path, steps=3, promote="always")
            yield {"served": record["model_version"]}

    def promotions(self) -> Iterator[Acknowledged]:
        models = Workspace(self.path).models
        model, record = models.load("auto", 1), models.history("auto")[0]
        del record["model_version"]
        while True:
            models.promote("auto", number := models.add("auto", model, record))
            yield {"served": f"auto-{number}"}

    def kill_a_fork(self, work: Callable[[], Iterator[Acknowledged]], seconds: float) -> None:
        def report(pipe: Connection) -> None:
            pipe.send(None)
            for done in work():
                pipe.send(done)

        ours, theirs = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=report, args=(theirs,))
        child.start()
        theirs.close()
        ours.recv()
        time.sleep(self.rng.uniform(0, seconds))
        child.kill()
        child.join()
        assert child.exitcode == -9, "It had failed by itself."
        with ours, suppress(EOFError):
            while True:
                self.acknowledged.append(ours.recv())

    def kill_a_server(self) -> None:
        with (
            running("serve", "--studies", self.studies, "--workspace", self.path) as server,
            ThreadPoolExecutor(3) as pool,
        ):
            served = server.infer("auto", self.case.id, output="json").json()["model_version"]
            assert served == self.check()
            before, first = len(self.acknowledged), self.rng.randrange(10**9)
            clients = [pool.submit(self._save_to, server, first + n) for n in (0, 10**6)]
            clients.append(pool.submit(self._train_on, server))
            while not any("served" in done for done in self.acknowledged[before:]):
                assert not any(client.done() for client in clients), [
                    client.exception() for client in clients if client.done()
                ]
                time.sleep(0.05)
            time.sleep(self.rng.uniform(0, 6))
            children = psutil.Process(server.process.pid).children(recursive=True)
            server.process.kill()
            for client in clients:
                assert isinstance(client.exception(), httpx.TransportError), client.exception()
        while any(_is_alive(child) for child in children):
            time.sleep(0.1)

    def _save_to(self, server: Server, first: int) -> None:
        for user in itertools.count(first):
            for tag, content in (
                (Tag.ELLIPSES, encode_ellipses(self.ellipses(user))),
                (Tag.FINAL, self.label(user).encode()),
            ):
                reply = server.save(
                    self.case.id, tag, (tag.file_name, content), client_id=f"{user}"
                )
                saved = reply.raise_for_status().json()["saved"]
                self.acknowledged.append({"user": str(user), "saved": saved})
            time.sleep(0.1)

    def _train_on(self, server: Server) -> None:
        while True:
            status = server.train(steps=3, promote="always")
            assert status["status"] == "DONE", status
            self.acknowledged.append({"served": status["result"]["model_version"]})

    def check(self, *, afresh: bool = False) -> str | None:
        """Open the workspace as a new process would, and give the served model's version."""
        workspace, case = Workspace(self.path), self.case
        if afresh:
            self._checked.clear()
        users = {}
        for tag in (Tag.ELLIPSES, Tag.FINAL):
            for record in workspace.history(case.id, tag):
                users[tag, record["version"]] = record["user"]
                file = self.path / f"cases/{case.id}/{tag}/{record['version']:04d}/{tag.file_name}"
                if file not in self._checked:
                    self._check_version(file, int(record["user"]))
                    self._checked.add(file)
        oldest = 0
        for done in self.acknowledged:
            assert all(users[pair] == done["user"] for pair in done.get("saved", {}).items()), done
            oldest = max(oldest, int(done.get("served", "auto-0").removeprefix("auto-")))
        assert (workspace.models.served_number("auto") or 0) >= oldest, "A promotion was lost."
        for number, record in enumerate(workspace.models.history("auto"), 1):
            if (folder := self.path / record["model_version"]) not in self._checked:
                workspace.models.load("auto", number)
                self._checked.add(folder)
        for path in self.path.glob("checkpoints/[!.]*"):
            safetensors.torch.load(path.read_bytes())
        workspace.roles([])
        assert workspace.marks(case).ellipses
        return gliomark.segment(case, workspace=workspace).model_version

    def _check_version(self, file: Path, user: int) -> None:
        if file.suffix == ".json":
            assert json.loads(file.read_bytes()) == json.loads(encode_ellipses(self.ellipses(user)))
        else:
            assert np.array_equal(gliomark.load_label(file).codes, self.label(user).codes), file

    def unfinished_files(self) -> set[Path]:
        return set(self.path.rglob(".partial-*"))


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    for kind, count in (("saves", 80), ("training", 50), ("promotions", 60), ("servers", 10)):
        parser.add_argument(f"--{kind}", type=int, default=count, metavar="KILLS")
    parser.add_argument("--seed", type=int, default=0)
    counts = vars(parser.parse_args())
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    # Short steps with a checkpoint after each, so that more kills land in a write.
    auto.CPU_PATCHES, checkpoint.LONGEST_PAUSE = (1, 16), 0
    with tempfile.TemporaryDirectory() as name:
        trial = Trial(Path(name), counts.pop("seed"))
        kills: dict[str, Callable[[], None]] = {"servers": trial.kill_a_server}
        for work in (trial.saves, trial.training, trial.promotions):
            rounds = work()
            trial.acknowledged.append(next(rounds))  # This also warms the process up.
            began = time.monotonic()
            trial.acknowledged.append(next(rounds))
            kills[work.__name__] = partial(trial.kill_a_fork, work, 3 * (time.monotonic() - began))
        order = [kind for kind, count in counts.items() for _ in range(count)]
        trial.rng.shuffle(order)
        rows = {kind: np.zeros(3, int) for kind in counts}
        for kind in order:
            unfinished, acknowledged = trial.unfinished_files(), len(trial.acknowledged)
            kills[kind]()
            cut = bool(trial.unfinished_files() - unfinished)
            rows[kind] += 1, cut, len(trial.acknowledged) - acknowledged
            trial.check()
        trial.check(afresh=True)
        resumed = sum(bool(r["resumed"]) for r in Workspace(trial.path).models.history("auto"))
    print("| Killed during | Kills | In the middle of a write | Acknowledged |\n|---|---|---|---|")
    for kind, row in rows.items():
        print("|", " | ".join([kind, *map(str, row)]), "|")
    print(f"\nNothing was lost in {len(order)} kills. {resumed} runs went on from a checkpoint.")


if __name__ == "__main__":
    main()
