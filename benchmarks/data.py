"""The real cases, read in place: from `GLIOMARK_DATA`, or `../shared/data` beside the checkout."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from gliomark import Workspace
from gliomark.networks.model import Model

DATA = Path(
    os.environ.get("GLIOMARK_DATA") or Path(__file__).parents[2] / "shared" / "data"
).absolute()
HELD_OUT = Path(__file__).with_name("held-out")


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
        link_case(folder / case, case)
    return folder


def link_case(folder: Path, case: str) -> None:
    folder.mkdir(parents=True)
    for scan in (DATA / "brats" / case).iterdir():
        if scan != reference(case):
            (folder / scan.name).symlink_to(scan)


def held_out_workspace(folder: Path | str) -> Workspace:
    """A new workspace that serves the starter's twin, which has not seen the test cases.

    The starter itself has seen all 19, so it is never scored on them.
    """
    workspace = Workspace(folder)
    model = Model.decode((HELD_OUT / "model.safetensors").read_bytes(), "held-out")
    record = json.loads((HELD_OUT / "record.json").read_bytes())
    workspace.models.promote("auto", workspace.models.add("auto", model, record))
    return workspace
