"""What the two papers' tables share: a workspace for each run, scoring, a table and a plot."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gliomark
from benchmarks import data

MOST_MINUTES = 10

type Row = dict[str, float]


@dataclass(frozen=True)
class Experiment:
    name: str
    run: Callable[[Bench, int], Row]
    """Given the seed."""
    repeated: bool
    paper: Row


@dataclass
class Bench:
    train: list[str]
    test: list[str]
    steps: int
    folder: Path

    @cached_property
    def studies(self) -> Path:
        folder = self.folder / "studies"
        return folder if folder.exists() else data.link_studies(folder, self.train)

    @cached_property
    def cases(self) -> dict[str, gliomark.Case]:
        return {
            name: gliomark.load_case(data.DATA / "brats" / name) for name in self.train + self.test
        }

    def trained(
        self,
        name: str,
        options: dict[str, object],
        ellipses: Iterable[str] = (),
        scribbles: Iterable[str] = (),
        dense: Iterable[str] = (),
    ) -> tuple[gliomark.Workspace, float]:
        """A workspace in which `gliomark train` has run on these cases, and the seconds it took."""
        path, timing = self.folder / name, self.folder / f"{name}.seconds"
        if not timing.exists():
            shutil.rmtree(path, ignore_errors=True)
            self._annotate(gliomark.Workspace(path), ellipses, scribbles, dense)
            command = [sys.executable, "-m", "gliomark", "train", "--minutes", str(MOST_MINUTES)]
            command += ["--studies", str(self.studies), "--workspace", str(path)]
            for key, value in options.items():
                own = key in ("model", "transfer-from")
                command += [f"--{key}={value}" if own else f"--option={key}={value}"]
            began = time.monotonic()
            subprocess.run(command, check=True, capture_output=True)
            timing.write_text(f"{time.monotonic() - began:.1f}")
        return gliomark.Workspace(path), float(timing.read_text())

    def _annotate(
        self,
        workspace: gliomark.Workspace,
        ellipses: Iterable[str],
        scribbles: Iterable[str],
        dense: Iterable[str],
    ) -> None:
        workspace.roles(self.train)
        for case in ellipses:
            workspace.save_ellipses(self.cases[case], gliomark.load_ellipses(data.ellipses(case)))
        for case in scribbles:
            workspace.save_scribbles(
                self.cases[case], gliomark.load_scribbles(data.scribbles(case))
            )
        for case in dense:
            workspace.save_label(self.cases[case], gliomark.load_label(data.reference(case)))

    def pick(self, count: int, seed: int) -> list[str]:
        """Cases at random, among those that are trained on."""
        roles = gliomark.Workspace(self.folder / "roles").roles(self.train)
        trained = [case for case in self.train if roles[case] == "train"]
        return [str(case) for case in np.random.default_rng(seed).permutation(trained)[:count]]

    def results(
        self, workspace: gliomark.Workspace, model: str
    ) -> list[tuple[gliomark.Label, gliomark.Label]]:
        """Each test case's automatic label, and its reference."""
        return [
            (
                gliomark.segment(self.cases[case], model=model, workspace=workspace).label,
                gliomark.load_label(data.reference(case)),
            )
            for case in self.test
        ]


def main(
    description: str, experiments: list[Experiment], plotted: list[str], plot: str, steps: int
) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=steps, help="for each run")
    parser.add_argument("--keep", type=Path, help="a folder for the runs; finished ones are reused")
    parser.add_argument("--seeds", type=int, default=3, help="for the rows that are repeated")
    parser.add_argument("--only", nargs="+", help="the rows whose names start with these")
    parser.add_argument(
        "--develop",
        action="store_true",
        help="score on 4 of the 13 training cases, and train on the rest",
    )
    parser.add_argument("--plot", type=Path, default=Path(plot))
    arguments = parser.parse_args()
    train, test = data.split()["train"], data.split()["test"]
    if arguments.develop:
        train, test = [case for case in train if case not in train[1::3]], train[1::3]

    table: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(train, test, arguments.steps, (arguments.keep or Path(folder)).absolute())
        for experiment in experiments:
            if not arguments.only or experiment.name.startswith(tuple(arguments.only)):
                seeds = range(arguments.seeds if experiment.repeated else 1)
                rows = table[experiment.name] = [experiment.run(bench, seed) for seed in seeds]
                if len(table) == 1:
                    print(
                        "| Experiment | Seeds |",
                        " | ".join(rows[0]),
                        "|\n" + "|---" * (len(rows[0]) + 2) + "|",
                    )
                cells = [_cell([row[key] for row in rows]) for key in rows[0]]
                print(f"| {experiment.name} | {len(rows)} |", " | ".join(cells), "|", flush=True)
    _plot([e for e in experiments if e.name in table], table, plotted).savefig(
        arguments.plot, dpi=110
    )


def _cell(values: list[float]) -> str:
    digits = 3 if max(values) <= 1 else 0
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def _plot(experiments: list[Experiment], table: dict[str, list[Row]], keys: list[str]) -> Figure:
    figure = Figure(
        figsize=(3.5 + 2 * len(keys), 1.3 + 0.4 * len(experiments)), layout="constrained"
    )
    panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
    for panel, key in zip(panels, keys, strict=True):
        for place, experiment in enumerate(experiments):
            values = [row[key] for row in table[experiment.name]]
            panel.barh(place, np.mean(values), 0.6, color="#8db9dd", label="gliomark, mean")
            panel.plot(values, [place] * len(values), ".", color="#17436b", label="each seed")
            if key in experiment.paper:
                panel.plot(
                    experiment.paper[key],
                    place,
                    "D",
                    color="#d95f02",
                    label="the paper, on its own data",
                )
        panel.set(title=key, xlim=(0, 1), ylim=(len(experiments) - 0.5, -0.5))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(experiments)), [experiment.name for experiment in experiments])
    handles, labels = panels[0].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure
