"""The ellipse paper's tables: `python -m benchmarks.ellipse_paper`."""

from functools import partial

from benchmarks.experiments import Bench, Experiment, Row, main
from gliomark.evaluation.confusion import confusion, measures

DENSE = 3


def _row(bench: Bench, name: str, options: dict[str, object], **cases: list[str]) -> Row:
    workspace, seconds = bench.trained(name, {"model": "multistream", **options}, **cases)
    pairs = bench.results(workspace, "multistream")
    nine = measures([confusion(*pair, nine_slices=True) for pair in pairs])
    return {
        "Dice, nine slices": nine["dice"],
        "Jaccard": nine["jaccard"],
        "Tumour accuracy": nine["tumor_accuracy"],
        "Specificity": nine["specificity"],
        "WT, whole volumes": measures([confusion(*pair) for pair in pairs])["dice"],
        "Seconds": seconds,
    }


def refined(bench: Bench, seed: int) -> Row:
    options: dict[str, object] = {"seed": seed, "steps": bench.steps // 2}
    return _row(
        bench, f"refined-{seed}", options, ellipses=bench.train, dense=bench.pick(DENSE, seed)
    )


def dense(bench: Bench, seed: int) -> Row:
    return _row(bench, f"dense-{seed}", {"seed": seed, "steps": bench.steps}, dense=bench.train)


def weak(bench: Bench, seed: int) -> Row:
    return _row(bench, f"weak-{seed}", {"seed": seed, "steps": bench.steps}, ellipses=bench.train)


def small(bench: Bench, seed: int, *, transfer: bool) -> Row:
    """Transfer is from the four-stream model of the row `weak`."""
    options: dict[str, object] = {"seed": seed, "steps": bench.steps // 3}
    options["sequences"] = "t1ce+flair"
    if transfer:
        options["transfer-from"] = bench.folder / f"weak-{seed}"
    return _row(bench, f"small-{transfer}-{seed}", options, dense=bench.pick(DENSE, seed))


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
                partial(small, transfer=True),
                False,
                {"Dice, nine slices": 0.9104},
            ),
            Experiment(
                "T1ce and FLAIR, 3 dense, from scratch", partial(small, transfer=False), False, {}
            ),
        ],
        ["Dice, nine slices", "WT, whole volumes"],
        "ellipse-paper.png",
        steps=1000,
    )
