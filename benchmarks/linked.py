"""A cohort of any size, made of links to the real cases, with saved work and scores."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import gliomark
from benchmarks import data
from gliomark.cases.studies import find_cases
from gliomark.selection.assessment import assess
from gliomark.selection.stored import write_score

ORIGINALS = 6


def original(name: str) -> str:
    """The real case that a linked one stands for."""
    return name.partition("-")[2]


def link_cohort(folder: Path, count: int) -> list[str]:
    real = data.split()["train"][:ORIGINALS]
    names = [f"{number:05}-{real[number % ORIGINALS]}" for number in range(count)]
    for name in names:
        data.link_case(folder / name, original(name))
    return names


def save_work(workspace: gliomark.Workspace, names: list[str]) -> None:
    """Ellipses on each case, and a final label on every other one."""
    with tempfile.TemporaryDirectory(dir=workspace.path.parent) as scratch:
        made = gliomark.Workspace(scratch)
        for real in {original(name) for name in names}:
            case = gliomark.load_case(data.DATA / "brats" / real)
            made.save_ellipses(case, gliomark.load_ellipses(data.ellipses(real)))
            made.save_label(case, gliomark.load_label(data.reference(real)))
        for number, name in enumerate(names):
            shutil.copytree(
                made.path / "cases" / original(name),
                workspace.path / "cases" / name,
                ignore=shutil.ignore_patterns("final") if number // ORIGINALS % 2 else None,
                copy_function=os.link,
            )


def save_scores(workspace: gliomark.Workspace, studies: Path) -> None:
    """The real cases' scores with noise added, since twins would be easier to rank."""
    model, rng, cases = (
        workspace.models.served("auto"),
        np.random.default_rng(0),
        find_cases(studies),
    )
    assert model
    scores = {
        real: assess(gliomark.load_case(data.DATA / "brats" / real), model)
        for real in set(map(original, cases))
    }
    for name, files in cases.items():
        score = scores[original(name)]
        profile, doubt = rng.normal(score.profile, 0.5), score.uncertainty * rng.lognormal(0, 0.3)
        write_score(
            workspace, files, model, replace(score, profile=profile.tolist(), uncertainty=doubt)
        )
