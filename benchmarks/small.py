"""The demo's phantoms at a third of their size, for checks that need many saves or runs."""

from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec

from gliomark import Label
from gliomark.atomic import write_file
from gliomark.cases.geometry import Grid
from gliomark.cases.images import encode_image
from gliomark.demo.phantom import phantom

GRID = Grid((48, 59, 43), from_matvec(np.eye(3), (-24, -29, -21)))


def small_studies(folder: Path, count: int) -> Path:
    """Cases named `small-1` and so on, each with a `seg` file."""
    for number in range(1, count + 1):
        (scans, label), home = phantom(number), folder / f"small-{number}"
        for sequence, scan in scans.items():
            content = encode_image(scan[::3, ::3, ::3], GRID, ".nii.gz")
            write_file(home / f"{sequence}.nii.gz", content)
        Label(label.codes[::3, ::3, ::3].copy(), GRID, tissues=True).save(home / "seg.nii.gz")
    return folder
