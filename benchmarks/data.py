"""The real cases, read in place: from `GLIOMARK_DATA`, or `../shared/data` beside the checkout."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

DATA = Path(
    os.environ.get("GLIOMARK_DATA") or Path(__file__).parents[2] / "shared" / "data"
).absolute()


def split() -> dict[str, list[str]]:
    """The `train` and `test` case ids."""
    return dict(json.loads((DATA / "split.json").read_bytes()))


def reference(case: str) -> Path:
    return DATA / "brats" / case / f"{case}_seg.nii.gz"


def ellipses(case: str) -> Path:
    return DATA / "prompts" / case / "ellipses.json"


def scribbles(case: str) -> Path:
    return DATA / "prompts" / case / "scribbles.nii.gz"


def link_studies(folder: Path, cases: Iterable[str]) -> Path:
    """A studies folder of links to the scans, without their labels."""
    for case in cases:
        (folder / case).mkdir(parents=True)
        for scan in (DATA / "brats" / case).iterdir():
            if scan != reference(case):
                (folder / case / scan.name).symlink_to(scan)
    return folder
