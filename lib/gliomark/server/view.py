"""A case as a one-volume client has it, and the way between its space and the case's."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gliomark.cases.case import Case, read_scans
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.images import (
    Image,
    encode_image,
    extension_of,
    is_dicom,
    read_file,
)
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.ellipse_files import decode_ellipses
from gliomark.marks.label_files import decode_label_file
from gliomark.server.parameters import Upload

if TYPE_CHECKING:  # A dataclass would resolve a lazy import, and so load SimpleITK.
    from gliomark.preparation.origin import Origin

MAX_UNPACKED_BYTES = 512 * 2**20


@dataclass(frozen=True)
class View:
    """`CASE` is its FLAIR, and `CASE@t1ce` its T1ce. With an `origin`, it is a DICOM series."""

    files: CaseFiles
    sequence: Sequence
    origin: Origin | None = None

    @property
    def id(self) -> str:
        if self.origin:
            return str(self.origin.series_uid)
        default = self.sequence is self.files.sequences[0]
        return self.files.id if default else f"{self.files.id}@{self.sequence}"

    @property
    def file_name(self) -> str:
        """Unique to the case, because Slicer reuses any cached file of the same name."""
        if self.origin:
            return f"{self.id}.nii.gz"
        source = self.files.scans[self.sequence]
        extension = extension_of(source.path.name) if source.channel is None else ".nii.gz"
        return f"{self.files.id}_{self.sequence}{extension}"

    @property
    def inward(self) -> Array:
        """(4, 4): from the client's world to the case's."""
        return np.array(self.origin.to_prepared) if self.origin else np.eye(4)

    @property
    def outward(self) -> Array:
        return np.linalg.inv(self.inward)

    def grid_of(self, case: Case) -> Grid:
        """Where the client's voxels lie in the case."""
        return self._taken(self.origin.grid) if self.origin else case.grids[self.sequence]

    def shown(self, grid: Grid) -> Grid:
        """`grid_of`, as the client knows it."""
        return self.origin.grid if self.origin else grid

    def content(self) -> bytes:
        """The scan's own file, or the one channel of it if it is 4D."""
        source = self.files.scans[self.sequence]
        if source.channel is None and not self.origin:
            return read_file(source.path)
        voxels, grid = read_scans(self.files, [self.sequence])[self.sequence]
        if self.origin:
            voxels = resample(voxels, grid, self._taken(self.origin.grid), linear=True)
        return encode_image(voxels, self.shown(grid), ".nii.gz")

    def ellipses(self, upload: Upload) -> list[Ellipse]:
        """In the case's world. DICOM says by itself which series it was drawn on."""
        drawn = decode_ellipses([(upload.name, upload.content)], self.files)
        return drawn if is_dicom(upload.content) else [e.moved(self.inward) for e in drawn]

    def image(self, upload: Upload) -> Image:
        """A label or strokes, in the case's world."""
        image = decode_label_file(upload.content, upload.name, self.files, MAX_UNPACKED_BYTES)
        return image if is_dicom(upload.content) else replace(image, grid=self._taken(image.grid))

    def _taken(self, grid: Grid) -> Grid:
        return Grid(grid.shape, self.inward @ grid.affine)
