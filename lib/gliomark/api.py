"""The Python interface. The command line is a thin layer over it."""

__lazy_modules__ = ["gliomark.training.run"]

import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gliomark import distributed
from gliomark.cases.case import Case, load_case
from gliomark.cases.geometry import Grid
from gliomark.cases.images import read_image
from gliomark.cases.studies import find_cases
from gliomark.errors import InputError, UnpreparedError
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.ellipse_files import read_ellipses
from gliomark.marks.label import Label
from gliomark.marks.label_files import decode_scribbles
from gliomark.marks.marks import Marks
from gliomark.marks.scribbles import Scribbles
from gliomark.networks.model import Model
from gliomark.networks.starter import load_starter
from gliomark.segmentation.pipeline import Segmentation, segment_case
from gliomark.training.catalogue import trainable
from gliomark.training.progress import Progress
from gliomark.training.run import run_training
from gliomark.validation import validated
from gliomark.workspace.workspace import Workspace, existing_workspace, open_workspace

# Preparation and export are imported where they are used, so that the rest runs on Python 3.12
# without SimpleITK and pydicom.
if TYPE_CHECKING:
    from gliomark.preparation.batch import Outcome

type FilePath = str | PathLike[str]


def segment(
    case: Case | FilePath,
    ellipses: Ellipse | FilePath | Iterable[Ellipse | FilePath] = (),
    scribbles: Scribbles | FilePath | None = None,
    *,
    current: Label | None = None,
    model: str | None = "auto",
    workspace: Workspace | FilePath | None = None,
) -> Segmentation:
    """Segment a case from its marks, or automatically if it has none.

    Marks are objects or files. `model` names the workspace's model to use, and None uses none.
    With no workspace, `auto` is the starter.
    Strokes correct `current`, or the plain segments of their own file.
    A folder of raw scans is opened by `load_raw`.
    """
    given = [ellipses] if isinstance(ellipses, Ellipse | str | PathLike) else list(ellipses)
    drawn = [item for item in given if isinstance(item, Ellipse)]
    if paths := [Path(item) for item in given if not isinstance(item, Ellipse)]:
        drawn += read_ellipses(*paths, case=None if isinstance(case, Case) else case)
    drawn_on = current.grid if current else None
    if isinstance(scribbles, str | PathLike):
        image = read_image(Path(scribbles))
        (scribbles, beside), drawn_on = decode_scribbles(image), image.grid
        current = current or beside
    marks = Marks(tuple(drawn), scribbles or Scribbles())
    if not marks and (given or scribbles is not None):
        raise InputError("The marks are empty: they hold no ellipse and no stroke.")
    served = _served(model, workspace)
    case = case if isinstance(case, Case) else _load(case, drawn_on)
    return segment_case(case, marks, served, current=current)


def load_raw(
    folder: FilePath, on: str | Grid | None = None, *, choose: str | Iterable[str] = ()
) -> Case:
    """One study of raw scans, or a prepared case, in the patient's own space.

    Marks and results lie on the original images of the sequence `on`, by default FLAIR.
    """
    from gliomark.preparation.opening import open_folder

    return open_folder(Path(folder), on, choose)


def prepare(
    raw: FilePath, output: FilePath, *, choose: str | Iterable[str] = ()
) -> "list[Outcome]":
    """Make a studies folder from DICOM or raw NIfTI, and say what became of each study.

    `choose` settles which series is which, each as `[CASE:]SEQUENCE=SERIES`.
    """
    from gliomark.preparation.batch import Batch

    return list(Batch(Path(raw), choose).run(Path(output)))


def load_scribbles(path: FilePath) -> Scribbles:
    """The strokes in a label map or a `.seg.nrrd` file."""
    return decode_scribbles(read_image(Path(path)))[0]


def train(
    studies: FilePath,
    workspace: Workspace | FilePath,
    model: str = "auto",
    *,
    transfer_from: Workspace | FilePath | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
    **options: Any,
) -> dict[str, Any]:
    """Train on the workspace's marks and labels, and return the new model's record.

    The options are `minutes`, `start`, `promote` and `seed`, and those of the model.
    `transfer_from` is another workspace, whose served model gives the first weights.
    Under torchrun, the processes train one model together, and each gets its record.
    """
    source = existing_workspace(transfer_from) if transfer_from else None
    options = {"start": "transfer", **options} if source else options
    began, checked = time.time(), validated(trainable(model).options, options)
    cases = find_cases(Path(studies))
    if distributed.rank() == 0:
        workspace = open_workspace(workspace, Path(studies))
    distributed.gather(None)  # The others wait until it exists.
    return run_training(
        cases, existing_workspace(workspace), model, checked, on_progress, began, source
    )


def export(
    studies: FilePath,
    workspace: Workspace | FilePath | None,
    format: str,  # noqa: A002
    output: FilePath,
    *,
    progress: Callable[[list[str]], Iterable[str]] = iter,
    **options: Any,
) -> dict[str, Any]:
    """Write the cases to a folder as `nifti`, `nnunet`, `dicom-seg` or `csv`.

    The options are those of `gliomark export`. The record that is returned has the exported
    `cases`, each saying whether it was `accepted`, and why any others `failed`.
    """
    from gliomark.exporting.options import Options
    from gliomark.exporting.run import run_export

    checked = validated(Options, {"format": format, **options})
    with tempfile.TemporaryDirectory() as empty:
        opened = existing_workspace(workspace or Workspace(empty))
        return run_export(Path(studies), opened, Path(output), checked, progress)


def _load(folder: FilePath, drawn_on: Grid | None) -> Case:
    try:
        return load_case(folder)
    except UnpreparedError:
        return load_raw(folder, drawn_on)


def _served(name: str | None, workspace: Workspace | FilePath | None) -> Model | None:
    if name is None:
        return None
    trainable(name)
    if workspace is None:
        return _starter() if name == "auto" else None
    return existing_workspace(workspace).models.served(name)


_starter = cache(load_starter)
