"""The ellipse paper's tables: `python -m benchmarks.ellipse_paper`."""

from typing import Any

import gliomark
from benchmarks.experiments import Bench, Experiment, Row, main
from gliomark.evaluation.confusion import confusion, measures

DENSE = 3


def _train(
    bench: Bench, workspace: gliomark.Workspace, seed: int, share: float = 1, **options: Any
) -> Row:
    gliomark.train(
        bench.studies, workspace, "multistream", minutes=share * bench.minutes, seed=seed, **options
    )
    pairs = bench.results(workspace, "multistream")
    nine = measures([confusion(*pair, nine_slices=True) for pair in pairs])
    return {
        "Dice, nine slices": nine["dice"],
        "Jaccard": nine["jaccard"],
        "Tumour accuracy": nine["tumor_accuracy"],
        "Specificity": nine["specificity"],
        "WT, whole volumes": measures([confusion(*pair) for pair in pairs])["dice"],
    }


def refined(bench: Bench, seed: int) -> Row:
    return _train(
        bench, bench.workspace(f"refined-{seed}", bench.train, dense=bench.pick(DENSE, seed)), seed
    )


def dense(bench: Bench, seed: int) -> Row:
    return _train(bench, bench.workspace(f"dense-{seed}", dense=bench.train), seed)


def weak(bench: Bench, seed: int) -> Row:
    return _train(bench, bench.workspace(f"weak-{seed}", bench.train), seed)


def transferred(bench: Bench, seed: int) -> Row:
    """From the four-stream model of the row `weak`."""
    workspace = bench.workspace(f"transferred-{seed}", dense=bench.pick(DENSE, seed))
    return _train(
        bench,
        workspace,
        seed,
        0.3,
        sequences="t1ce+flair",
        transfer_from=bench.folder / f"weak-{seed}",
    )


def small(bench: Bench, seed: int) -> Row:
    workspace = bench.workspace(f"small-{seed}", dense=bench.pick(DENSE, seed))
    return _train(bench, workspace, seed, 0.3, sequences="t1ce+flair")


if __name__ == "__main__":
    main(
        __doc__,
        [
            Experiment(
                "Ellipses, refined on 3 dense", refined, True, {"Dice, nine slices": 0.8407}
            ),
            Experiment("All dense", dense, True, {"Dice, nine slices": 0.9001}),
            Experiment("Ellipses alone", weak, False, {}),
            Experiment(
                "T1ce and FLAIR, 3 dense, transferred",
                transferred,
                False,
                {"Dice, nine slices": 0.9104},
            ),
            Experiment("T1ce and FLAIR, 3 dense, from scratch", small, False, {}),
        ],
        ["Dice, nine slices", "WT, whole volumes"],
        "ellipse-paper.png",
        minutes=1.5,
    )
