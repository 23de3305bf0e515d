"""A case as the page holds it, so that the page needs no geometry of its own."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import torch
from nibabel.affines import from_matvec
from pydantic import BaseModel, FailFast, Field

from gliomark.cases.case import Case, read_scans
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.normalise import head_mask
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError
from gliomark.marks.ellipse_files import parse_ellipses
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles
from gliomark.marks.simulate import widest_axial_middle

_MARGIN_MM = 6

type Voxels = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], FailFast()]


class PageMarks(BaseModel):
    ellipses: list[Any] = []
    """In the millimetres of `Display.frame`."""
    strokes: Annotated[dict[Region, Voxels], FailFast()] = {}
    """Each region's voxels, counted with the first axis fastest."""
    from_final: bool = False
    """Whether the marks correct the accepted label."""


@dataclass(frozen=True, eq=False)
class Display:
    """`grid` is the scan's own voxels, in RAS order and cropped to the head."""

    case: Case
    grid: Grid

    @classmethod
    def of(cls, case: Case) -> Self:
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(case.working.shape) - 1)
        whole = case.grid.canonical()
        return cls(case, whole.crop(whole.box_around(case.working.to_world(corners), _MARGIN_MM)))

    @property
    def frame(self) -> Grid:
        """The same voxels, upright and centred on zero: an oblique scan shows its own slices."""
        spacing = self.grid.spacing
        origin = -spacing * (np.array(self.grid.shape) - 1) / 2
        return Grid(self.grid.shape, from_matvec(np.diag(spacing), origin))

    def scan(self, files: CaseFiles, sequence: Sequence) -> Array:
        """float16, scaled so that 0 is a good black and 1 a good white."""
        voxels, grid = read_scans(files, [sequence])[sequence]
        voxels = resample(voxels, grid, self.grid).astype(np.float32)
        sparse = self.grid.crop((slice(None, None, 3),) * 3)
        sample = voxels[::3, ::3, ::3][resample(self.case.head, self.case.working, sparse)]
        low, median, high = np.nanpercentile(sample, (0.5, 50, 99.8))
        black = low - 0.15 * (median - low)
        scaled = (torch.from_numpy(voxels) - black) / (1.05 * (high - black))
        outside = torch.from_numpy(~head_mask(voxels))  # A z-scored scan's would be grey.
        return scaled.nan_to_num_(0).masked_fill_(outside, 0).clamp_(-9, 9).half().numpy()

    @property
    def to_frame(self) -> Array:
        """(4, 4): from the world to `frame`."""
        return np.asarray(self.frame.affine @ np.linalg.inv(self.grid.affine))

    def center(self, label: Label) -> list[float] | None:
        tumour = label.codes != 0
        return self.frame.to_world(widest_axial_middle(tumour)).tolist() if tumour.any() else None

    def to_page(self, marks: Marks) -> dict[str, Any]:
        indices, inside = self.grid.nearest(marks.scribbles.points)
        flat = np.ravel_multi_index(tuple(indices.T), self.grid.shape, order="F")
        regions = marks.scribbles.regions[inside]
        return {
            "ellipses": [e.moved(self.to_frame).to_json() for e in marks.ellipses],
            "strokes": {int(r): flat[regions == r].tolist() for r in np.unique(regions)},
        }

    def from_page(self, marks: PageMarks) -> Marks:
        codes = np.zeros(self.grid.shape, np.uint8, order="F")
        for region, voxels in marks.strokes.items():
            if max(voxels, default=0) >= codes.size:
                raise InputError(f"A stroke lies outside the scan of {self.case.id}.")
            codes.ravel("F")[voxels] = region
        drawn = parse_ellipses(marks.ellipses) if marks.ellipses else []
        ellipses = tuple(ellipse.moved(np.linalg.inv(self.to_frame)) for ellipse in drawn)
        return Marks(ellipses, Scribbles.from_map(codes, self.grid))

    def label(self, content: bytes) -> Label:
        """From region codes, one byte a voxel."""
        codes = np.frombuffer(content, np.uint8)
        if codes.size != np.prod(self.grid.shape):
            raise InputError(f"The label does not fit the scan of {self.case.id}. Reload the page.")
        present = set(np.flatnonzero(np.bincount(codes[codes != 0])).tolist())
        if not present <= set(Region) - {Region.BACKGROUND}:
            raise InputError("The label holds a value that is no tissue.")
        tissues = present != {Region.WHOLE_TUMOR}
        return Label(codes.reshape(self.grid.shape, order="F"), self.grid, tissues)
