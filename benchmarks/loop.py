"""Dice, time and memory of the whole loop over HTTP: `python -m benchmarks.loop`."""

import argparse
import json
import re
import statistics
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks import data
from benchmarks.server import Server, running
from gliomark.cases.images import decode_image
from gliomark.evaluation.scores import Scores, mean_scores, score_label
from gliomark.marks.label_files import decode_label, read_label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5, help="of training; 0 for none")
    minutes = parser.parse_args().minutes
    split = data.split()
    with tempfile.TemporaryDirectory() as name:
        studies = data.link_studies(Path(name) / "studies", split["train"] + split["test"])
        with running(
            "serve", "--studies", studies, "--workspace", Path(name) / "workspace"
        ) as server:
            print("| Input | Cases | WT | TC | ET | Median time |\n|---|---|---|---|---|---|")
            _from_marks(server, split)
            if minutes:
                _automatic(server, split, minutes)
            peak = re.findall(
                r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text()
            )
            print(f"\nThe server's peak memory: {int(peak[0]) / 1e6:.2f} GB")


def _from_marks(server: Server, split: dict[str, list[str]]) -> None:
    results: dict[str, dict[str, tuple[Scores, float]]] = {}
    for case in split["train"] + split["test"]:
        ellipses = json.loads(data.ellipses(case).read_bytes())["ellipses"]
        replies = {
            "Three ellipses, case not yet open": server.infer(
                "ellipse", case, ellipses=ellipses, network="none"
            ),
            "Three ellipses": server.infer("ellipse", case, ellipses=ellipses, network="none"),
            "One ellipse": server.infer("ellipse", case, ellipses=ellipses[:1], network="none"),
            "Scribbles": server.infer("scribbles", case, data.scribbles(case), network="none"),
        }
        for marks, reply in replies.items():
            results.setdefault(marks, {})[case] = _measure(reply, case)
    for marks, by_case in results.items():
        _row(marks, f"all {len(by_case)}", list(by_case.values()))
        if "open" not in marks:
            _row("", f"{len(split['test'])} test", [by_case[case] for case in split["test"]])


def _automatic(server: Server, split: dict[str, list[str]], minutes: float) -> None:
    for case in split["train"]:
        server.save(case, "ellipses", data.ellipses(case)).raise_for_status()
    began = time.monotonic()
    status = server.train(minutes=minutes, start="scratch")
    seconds = time.monotonic() - began
    results = []
    for case in split["test"]:
        server.infer("auto", case).raise_for_status()
        results.append(_measure(server.infer("auto", case), case))
    _row(f"No marks, after {minutes:g} minutes on ellipses", f"{len(results)} test", results)
    print(
        f"\nTraining took {seconds:.0f} s, in steps: {status['result']['steps']}.",
        status["details"][-1],
    )


def _measure(reply: httpx.Response, case: str) -> tuple[Scores, float]:
    label = decode_label(decode_image(reply.raise_for_status().content, case))
    return score_label(label, read_label(data.reference(case))), reply.elapsed.total_seconds()


def _row(marks: str, cases: str, results: list[tuple[Scores, float]]) -> None:
    means = mean_scores([scores for scores, _ in results])
    dice = ["" if mean is None else f"{mean:.3f}" for mean in means.values()]
    median = statistics.median(seconds for _, seconds in results)
    print("|", " | ".join([marks, cases, *dice, f"{median:.2f} s"]), "|")


if __name__ == "__main__":
    main()
