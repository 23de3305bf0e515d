"""Write phantoms as a studies folder, with simulated marks and labels beside it."""

from pathlib import Path

import numpy as np

from gliomark.atomic import write_file
from gliomark.cases.images import encode_image
from gliomark.cases.sequences import Sequence
from gliomark.demo.phantom import GRID, phantom
from gliomark.marks.ellipse_files import encode_ellipses
from gliomark.marks.simulate import simulate_ellipses, simulate_scribbles


def write_demo(folder: Path, count: int = 6) -> None:
    """Fills `studies/CASE`, `marks/CASE` and `labels`."""
    for number in range(1, count + 1):
        name, rng = f"demo-{number}", np.random.default_rng(number)
        scans, label = phantom(number)
        for sequence, scan in scans.items():
            write_file(
                folder / "studies" / name / f"{sequence}.nii.gz",
                encode_image(scan, GRID, ".nii.gz"),
            )
        strokes = simulate_scribbles(label, scans[Sequence.FLAIR] != 0, rng).paint(GRID)
        write_file(
            folder / "marks" / name / "scribbles.nii.gz", encode_image(strokes, GRID, ".nii.gz")
        )
        write_file(
            folder / "marks" / name / "ellipses.json",
            encode_ellipses(simulate_ellipses(label, rng)),
        )
        label.save(folder / "labels" / f"{name}.nii.gz")
