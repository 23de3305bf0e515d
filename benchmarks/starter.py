"""The starter's recipe, scored on cases that it has not seen: `python -m benchmarks.starter`."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gliomark
from benchmarks import data, variants
from benchmarks.corrections import correction
from gliomark import Ellipse, Label, Region, Scribbles
from gliomark.cases.studies import find_cases
from gliomark.evaluation.scores import Scores, mean_scores, score_label
from gliomark.marks.marks import Marks
from gliomark.marks.simulate import ellipse_round, main_lesion, simulate_ellipses, widest_slice
from gliomark.networks.model import Model
from gliomark.segmentation.pipeline import segment_case
from gliomark.training.starter import train_starter

CORRECTIONS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cross-validate",
        type=Path,
        metavar="DIR",
        help="score all 19 cases, with two further folds that are trained into this folder",
    )
    arguments = parser.parse_args()
    rows: dict[str, list[Scores]] = {}
    facts: dict[str, list[float]] = {}
    folds = [(data.HELD_OUT, data.split()["test"])]
    if arguments.cross_validate:
        folds += _further_folds(arguments.cross_validate)
    for folder, cases in folds:
        model = Model.decode((folder / "model.safetensors").read_bytes(), "held-out")
        for case in cases:
            for title, value in measure(case, model):
                if isinstance(value, dict):
                    rows.setdefault(title, []).append(value)
                else:
                    facts.setdefault(title, []).append(value)
        _report(rows, facts)


def _report(rows: dict[str, list[Scores]], facts: dict[str, list[float]]) -> None:
    print(f"\n{len(rows['No marks'])} cases so far\n")
    print("| Input | WT | TC | ET |\n|---|---|---|---|")
    for title, scores in rows.items():
        print(
            f"| {title} |", " | ".join(f"{mean:.3f}" for mean in mean_scores(scores).values()), "|"
        )
    for title, values in facts.items():
        print(f"\n{title}, by case:", ", ".join(f"{value:.3g}" for value in values))


def _further_folds(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each holds out half of the 13 training cases. A fold that is there already is reused."""
    cases = find_cases(data.DATA / "brats")
    for half in (0, 1):
        held, output = data.split()["train"][half::2], folder / f"half-{half}"
        if not (output / "record.json").exists():
            train_starter({name: f for name, f in cases.items() if name not in held}, output)
        yield output, held


def measure(name: str, model: Model) -> Iterator[tuple[str, Scores | float]]:
    case = gliomark.load_case(data.DATA / "brats" / name)
    truth = gliomark.load_label(data.reference(name))
    ellipses = tuple(gliomark.load_ellipses(data.ellipses(name)))
    one = Marks(ellipses[:1])

    def run(marks: Marks, on: gliomark.Case = case) -> Label:
        return segment_case(on, marks, model).label

    yield "One ellipse", score_label(first := run(one), truth)
    yield "Three ellipses", score_label(run(Marks(ellipses)), truth)
    scribbles = gliomark.load_scribbles(data.scribbles(name))
    yield "Scribbles", score_label(run(Marks(scribbles=scribbles)), truth)
    corrected, strokes = first, Scribbles()
    for _ in range(CORRECTIONS):
        strokes += correction(corrected, truth)
        corrected = run(Marks(one.ellipses, strokes))
    yield "One ellipse and five corrections", score_label(corrected, truth)
    yield "No marks", score_label(automatic := run(Marks()), truth)

    changes = {"T1ce and FLAIR alone": variants.two_sequences, "5 mm slices": variants.thick_slices}
    for title, change in changes.items():
        with tempfile.TemporaryDirectory() as folder:
            other = variants.rescanned(name, change, Path(folder))
        for kind, marks in (("one ellipse", one), ("no marks", Marks())):
            yield f"{title}, {kind}", score_label(run(marks, other), truth.on(other.grid))
    small, its_truth = variants.shrunk(case, truth, 5)
    drawn = Marks(tuple(simulate_ellipses(its_truth, np.random.default_rng(0))[:1]))
    yield "Shrunk to 5 ml, one ellipse", score_label(run(drawn, small), its_truth.on(case.grid))
    yield "One loose ellipse, 5 slices off", score_label(run(Marks((_loose(truth),))), truth)

    found = run(Marks(), variants.healed(case, truth))
    yield "Millilitres found with the tumour removed", sum(found.volumes_ml().values())
    if Region.ENHANCING_TUMOR not in truth.codes:
        for kind, label in (("one ellipse", first), ("no marks", automatic)):
            yield f"Enhancing ml where there is none, {kind}", label.volumes_ml()["enhancing_tumor"]


def _loose(truth: Label) -> Ellipse:
    """It encloses the whole lesion as seen from above, five slices over its widest."""
    lesion = main_lesion(truth)
    return ellipse_round(lesion, truth.grid, (2, widest_slice(lesion, 2) + 5), np.ones(2), "lesion")


if __name__ == "__main__":
    main()
