"""Dice, time and memory of the whole loop over HTTP: `python -m benchmarks.loop`."""

import json
import re
import statistics
import tempfile
from pathlib import Path

import httpx
import numpy as np

from benchmarks import data
from benchmarks.server import Server, running
from gliomark import Region
from gliomark.cases.images import decode_image
from gliomark.evaluation.scores import Scores, mean_scores, score_label
from gliomark.marks.label_files import decode_label, read_label


def main() -> None:
    split = data.split()
    with tempfile.TemporaryDirectory() as name:
        studies = data.link_studies(Path(name) / "studies", split["train"] + split["test"])
        workspace = data.held_out_workspace(Path(name) / "workspace")
        with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
            print("| Input | Cases | WT | TC | ET | Median time |\n|---|---|---|---|---|---|")
            _from_marks(server, split)
            _with_the_model(server, split["test"])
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


def _with_the_model(server: Server, cases: list[str]) -> None:
    results: dict[str, list[tuple[Scores, float]]] = {}
    for case in cases:
        one = json.loads(data.ellipses(case).read_bytes())["ellipses"][:1]
        clicks = np.argwhere(read_label(data.reference(case)).codes == Region.EDEMA)[::997].tolist()
        server.infer("ellipse", case, ellipses=one, edema=clicks[:1])
        replies = {
            "A further click": server.infer("ellipse", case, ellipses=one, edema=clicks[:2]),
            "One ellipse": server.infer("ellipse", case, ellipses=one),
            "Scribbles": server.infer("scribbles", case, data.scribbles(case)),
            "No marks": server.infer("auto", case),
        }
        for marks, reply in replies.items():
            results.setdefault(marks, []).append(_measure(reply, case))
    for marks, measured in results.items():
        _row(f"{marks}, with the starter", f"{len(cases)} test", measured)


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
