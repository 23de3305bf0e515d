"""Dice from marks alone, with no trained model, over HTTP: `python -m benchmarks.loop`."""

import json
import tempfile
from pathlib import Path

from benchmarks import data
from benchmarks.server import running
from gliomark.cases.images import decode_image
from gliomark.evaluation.scores import Scores, mean_scores, score_label
from gliomark.marks.label_files import decode_label, read_label


def main() -> None:
    split = data.split()
    everyone = split["train"] + split["test"]
    results: dict[str, dict[str, Scores]] = {}
    with tempfile.TemporaryDirectory() as name:
        studies = data.link_studies(Path(name) / "studies", everyone)
        with running("serve", "--studies", studies, "--workspace", Path(name) / "work") as server:
            for case in everyone:
                drawn = json.loads(data.ellipses(case).read_bytes())["ellipses"]
                replies = {
                    "Three ellipses": server.infer("ellipse", case, ellipses=drawn, network="none"),
                    "One ellipse": server.infer(
                        "ellipse", case, ellipses=drawn[:1], network="none"
                    ),
                    "Scribbles": server.infer(
                        "scribbles", case, data.scribbles(case), network="none"
                    ),
                }
                truth = read_label(data.reference(case))
                for marks, reply in replies.items():
                    label = decode_label(decode_image(reply.raise_for_status().content, case))
                    results.setdefault(marks, {})[case] = score_label(label, truth)
    print("| Input | Cases | WT | TC | ET |\n|---|---|---|---|---|")
    for marks, by_case in results.items():
        for title, cases in (("all 19", everyone), ("6 test", split["test"])):
            means = mean_scores([by_case[case] for case in cases]).values()
            cells = ["" if mean is None else f"{mean:.3f}" for mean in means]
            print("|", " | ".join([marks, title, *cells]), "|")


if __name__ == "__main__":
    main()
