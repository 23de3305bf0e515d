"""How long each command and Python call takes: `python -m benchmarks.commands`."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gliomark
from benchmarks import data
from benchmarks.server import running
from gliomark.cases.images import read_image


def main() -> None:
    cases = data.split()["test"]
    with tempfile.TemporaryDirectory() as name:
        studies = data.link_studies(Path(name, "studies"), cases)
        workspace = data.held_out_workspace(Path(name, "workspace"))
        for case in cases:
            label = gliomark.load_label(data.reference(case))
            workspace.save_label(gliomark.load_case(studies / case), label)
        print("| Work | Median of three |\n|---|---|")
        _commands(studies, workspace.path, Path(name, "out"), cases[0])
        _calls(studies / cases[0], workspace, Path(name, "label.nii.gz"))


def _commands(studies: Path, workspace: Path, out: Path, case: str) -> None:
    def python(*words: str | Path) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)

    def start() -> float:
        began = time.perf_counter()
        with running("serve", "--studies", studies, "--workspace", workspace) as server:
            server.http.get("/info/").raise_for_status()
            return time.perf_counter() - began

    command, into = partial(python, "-m", "gliomark"), ("--workspace", workspace, "-o", out)
    _row("`gliomark --help`", command("--help"))
    _row("`import gliomark`", python("-c", "import gliomark"))
    _row("Floor: `import torch`", python("-c", "import os, torch; os._exit(0)"))
    one = ("segment", studies / case, "--workspace", workspace, "-o", out / "one.nii.gz")
    _row("`segment`, one case, ellipses", command(*one, "--ellipses", data.ellipses(case)))
    _row(
        "`export`, 6 cases, `nifti`",
        command("export", "--studies", studies, "--format", "nifti", *into),
        clear,
    )
    _row(
        "`export`, 6 cases, `csv`",
        command("export", "--studies", studies, "--format", "csv", *into),
        clear,
    )
    _row("`segment`, 6 cases, no marks", command("segment", studies, *into), clear)
    _row("`evaluate`, 6 cases", command("evaluate", out, data.DATA / "brats"))
    print(
        f"| `serve`, to the first `/info` | {statistics.median(start() for _ in range(3)):.2f} s |"
    )


def _calls(folder: Path, workspace: gliomark.Workspace, file: Path) -> None:
    case = gliomark.load_case(folder)
    ellipses = list(gliomark.load_ellipses(data.ellipses(folder.name)))
    segment = partial(gliomark.segment, case, workspace=workspace)
    result = segment()
    _row("Floor: reading one case's four files", lambda: [*map(read_image, folder.iterdir())])
    _row("`load_case`", lambda: gliomark.load_case(folder))
    _row("`segment(case, ellipse)`", lambda: segment(ellipses.pop()))  # A repeat would be cached.
    _row("`segment(case)`", segment)
    _row("Floor: `result.save`", lambda: result.save(file))
    _row("`evaluate`, one case", lambda: gliomark.evaluate(result.label, data.reference(case.id)))


def _row(name: str, work: Callable[[], object], before: Callable[[], None] = lambda: None) -> None:
    times = []
    for _ in range(3):
        before()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    print(f"| {name} | {statistics.median(times):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
