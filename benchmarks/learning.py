"""What minutes of training buy: `python -m benchmarks.learning`. It needs both cores to itself."""

import argparse
import tempfile
from pathlib import Path

import gliomark
from benchmarks import data, variants
from gliomark import Case, Workspace
from gliomark.evaluation.scores import mean_scores, score_label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("scratch", "scanner"))
    only = parser.parse_args().only
    print("| Model | Input | WT | TC | ET |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        test = [gliomark.load_case(data.DATA / "brats" / case) for case in data.split()["test"]]
        if only != "scanner":
            _from_scratch(Path(name), test)
        if only != "scratch":
            _new_scanner(Path(name), test)


def _from_scratch(folder: Path, test: list[Case]) -> None:
    studies = data.link_studies(folder / "studies", data.split()["train"])
    for kind in ("ellipses", "dense labels"):
        workspace = Workspace(folder / kind)
        _train(studies, workspace, 5, "scratch", dense=kind != "ellipses")
        _row(f"5 minutes from scratch on {kind}", workspace, test)


def _new_scanner(folder: Path, test: list[Case]) -> None:
    for name in data.split()["train"]:
        variants.rescanned(name, variants.new_scanner, folder / "new")
    rescanned = [variants.rescanned(c.id, variants.new_scanner, folder / "test") for c in test]
    workspace = data.held_out_workspace(folder / "untuned")
    _row("The starter", workspace, test)
    for marked in (False, True):
        _row("The starter, on a new scanner", workspace, rescanned, marked=marked)
    for kind in ("ellipses", "dense labels"):
        workspace = data.held_out_workspace(folder / f"tuned on {kind}")
        _train(folder / "new", workspace, 2, "current", dense=kind != "ellipses")
        for marked in (False, True):
            _row(f"The same, after 2 minutes on its {kind}", workspace, rescanned, marked=marked)


def _train(studies: Path, workspace: Workspace, minutes: float, start: str, *, dense: bool) -> None:
    for name in data.split()["train"]:
        case = gliomark.load_case(studies, name)
        if dense:
            workspace.save_label(case, gliomark.load_label(data.reference(name)))
        else:
            workspace.save_ellipses(case, gliomark.load_ellipses(data.ellipses(name)))
    gliomark.train(studies, workspace, minutes=minutes, start=start, promote="always")


def _row(title: str, workspace: Workspace, cases: list[Case], *, marked: bool = False) -> None:
    scores = []
    for case in cases:
        ellipses = gliomark.load_ellipses(data.ellipses(case.id))[: int(marked)]
        label = gliomark.segment(case, ellipses, workspace=workspace).label
        scores.append(score_label(label, gliomark.load_label(data.reference(case.id))))
    cells = ["" if mean is None else f"{mean:.3f}" for mean in mean_scores(scores).values()]
    print(
        "|", " | ".join([title, "One ellipse" if marked else "No marks", *cells]), "|", flush=True
    )


if __name__ == "__main__":
    main()
