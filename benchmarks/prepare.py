"""Preparation, on real cases that are made to look raw: python -m benchmarks.prepare [CASE...]"""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

import gliomark
from benchmarks import data
from benchmarks.raw_scans import RawScan, simulate_raw, write_study
from gliomark import Label, Workspace
from gliomark.cases.case import case_of, read_scans
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.inspection import misplaced, shows_skull
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.preparation.origin import origin_of


def dice(label: Label, movement: Array, truth: Label) -> float:
    """Whole tumour, for a label in a moved space, taken back by the known movement."""
    grid = Grid(label.grid.shape, np.linalg.solve(movement, label.grid.affine))
    found, wanted = replace(label, grid=grid).on(truth.grid).codes != 0, truth.codes != 0
    return float(2 * (found & wanted).sum() / (found.sum() + wanted.sum()))


def clean_to_prepared(files: CaseFiles, raw: dict[Sequence, RawScan]) -> list[Array]:
    """By way of each sequence. With perfect registration these are all the same."""
    return [o.to_prepared @ scan.movement for s, scan in raw.items() if (o := origin_of(files, s))]


def registration_error(routes: list[Array], brain: Array) -> float:
    """The largest gap, in mm, between two sequences at any of the points (N, 3)."""
    places = [apply_affine(route, brain) for route in routes]
    return float(max(np.linalg.norm(a - b, axis=1).max() for a, b in combinations(places, 2)))


def measure(
    name: str, folder: Path, held_out: Workspace | None, *, scalp: bool = True
) -> dict[str, float]:
    """Leaves the DICOM files in `folder/raw`, and the prepared case in `folder/studies`."""
    (files,) = find_cases(data.DATA / "brats" / name).values()
    scans = read_scans(files, files.sequences)
    clean, truth = case_of(files, scans), gliomark.load_label(data.reference(name))
    raw = simulate_raw(scans, int(name[-5:]), scalp=scalp)
    write_study(folder / "raw", raw)
    began = time.perf_counter()
    command = ["-m", "gliomark", "prepare", folder / "raw", "-o", folder / "studies"]
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    seconds = time.perf_counter() - began

    (prepared,) = find_cases(folder / "studies").values()
    routes, movement = clean_to_prepared(prepared, raw), raw[Sequence.FLAIR].movement
    case = gliomark.load_case(folder / "studies")
    there = Grid(truth.grid.shape, routes[0] @ truth.grid.affine)
    kept, brain = resample(case.head, case.working, there), scans[Sequence.T1][0] != 0
    row = {
        "seconds": seconds,
        "error_mm": registration_error(routes, truth.grid.to_world(np.argwhere(brain)[::50])),
        "tumour_kept": float(kept[truth.codes != 0].mean()),
        "brain_dice": float(2 * (kept & brain).sum() / (kept.sum() + brain.sum())),
    }
    ellipse = gliomark.load_ellipses(data.ellipses(name))[0]
    own = gliomark.load_raw(folder / "studies")
    trials = {"none": (None, [ellipse])} | (
        {"model": ("auto", [ellipse]), "auto": ("auto", [])} if held_out else {}
    )
    for key, (model, marks) in trials.items():
        for kind, opened, move in (("clean", clean, np.eye(4)), ("raw", own, movement)):
            drawn = [mark.moved(move) for mark in marks]
            result = gliomark.segment(opened, drawn, model=model, workspace=held_out)
            row[f"{key}_{kind}"] = dice(result.label, move, truth)
    return row


def false_refusals(name: str) -> int:
    """Among the clean case's six pairs of sequences, at 1 mm and with every fifth slice."""
    (files,) = find_cases(data.DATA / "brats" / name).values()
    scans, count = read_scans(files, files.sequences), 0
    for step in (1, 5):
        box = (slice(None), slice(None), slice(None, None, step))
        case = case_of(files, {s: (v[box], grid.crop(box)) for s, (v, grid) in scans.items()})
        count += shows_skull(case.image, case.head)
        for pair in combinations(range(4), 2):
            count += misplaced(case.image * np.isin(range(4), pair)) is not None
    return count


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="all 19 by default")
    parser.add_argument("--no-scalp", dest="scalp", action="store_false")
    arguments, split = parser.parse_args(), data.split()
    rows = []
    for name in arguments.cases or [*split["test"], *split["train"]]:
        with tempfile.TemporaryDirectory() as folder:
            held_out = data.held_out_workspace(Path(folder, "w")) if name in split["test"] else None
            row = measure(name, Path(folder), held_out, scalp=arguments.scalp)
        rows.append(row | {"false_refusals": false_refusals(name)})
        print(name, *(f"{key} {value:.3f}" for key, value in rows[-1].items()), flush=True)
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row[key] for row in rows if key in row]
        print(f"{key:16}mean {np.mean(values):.3f}, from {min(values):.3f} to {max(values):.3f}")


if __name__ == "__main__":
    main()
