"""Where a prepared case came from, and the way back to the patient's own space."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from gliomark.cases.case import Case
from gliomark.cases.geometry import Grid
from gliomark.cases.images import read_file
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import PREPARATION_RECORD, CaseFiles
from gliomark.errors import InputError, NotFoundError
from gliomark.marks.label import Label
from gliomark.preparation.dicom import read_header
from gliomark.preparation.privacy import reveal

type Matrix = list[list[float]]


class Origin(BaseModel, frozen=True):
    """One sequence as it was scanned."""

    description: str
    shape: tuple[int, ...]
    affine: Matrix
    to_prepared: Matrix
    """(4, 4), rigid: from the scan's RAS millimetres to the prepared case's."""
    places: list[str]
    """The NIfTI file, or the folders of the DICOM files, as `Identity.conceal` gives them."""
    study_uid: str | None = None
    series_uid: str | None = None
    instance_uids: list[str] = []
    """In the order of the slices."""

    @property
    def grid(self) -> Grid:
        """For DICOM, the axes are column, row and slice."""
        return Grid(self.shape, np.array(self.affine))

    def dicom_files(self) -> list[Path]:
        """A file for each slice of `grid`, or one multi-frame file. Empty for a NIfTI scan."""
        if self.series_uid is None:
            return []
        found = {
            header.get("SOPInstanceUID"): path
            for folder in filter(None, map(reveal, self.places))
            for path in sorted(folder.iterdir())
            if (header := read_header(path))
        }
        if missing := set(self.instance_uids) - found.keys():
            raise NotFoundError(
                f"{len(missing)} DICOM files of the series {self.description} are no longer in "
                f"{', '.join(self.places)}. Run gliomark prepare on their new folder."
            )
        return [found[uid] for uid in self.instance_uids]

    def restore(self, label: Label) -> Label:
        """A label of the prepared case, on the original grid."""
        return replace(label, grid=self._back(label.grid)).on(self.grid)

    def place(self, case: Case) -> Case:
        """The prepared case, moved to where this scan has the head.

        It then takes marks that were drawn on the original images, and answers on their grid.
        """
        grids = dict.fromkeys(case.grids, self.grid)
        return replace(case, grids=grids, working=self._back(case.working))

    def _back(self, prepared: Grid) -> Grid:
        return Grid(prepared.shape, np.linalg.solve(self.to_prepared, prepared.affine))


class Record(BaseModel, frozen=True):
    """The file beside a prepared case's scans."""

    fingerprint: str
    """Changes with the source files and the choice among them."""
    origins: dict[Sequence, Origin]
    brain_ml: float
    warnings: list[str] = []


def read_record(folder: Path) -> Record | None:
    path = folder / PREPARATION_RECORD
    try:
        return Record.model_validate_json(read_file(path)) if path.is_file() else None
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete its folder and prepare it again.") from error


def origin_of(files: CaseFiles, sequence: Sequence | None = None) -> Origin | None:
    """The origin of a sequence, by default that of `Case.grid`. None for an unprepared case."""
    if not files.scans:
        return None
    first = files.sequences[0]
    if (record := read_record(files.scans[first].path.parent)) is None:
        return None
    if (sequence := sequence or first) not in record.origins:
        raise NotFoundError(f"{files.id} was prepared without a {sequence.caption} scan.")
    return record.origins[sequence]
