"""A case with what is known about it, and the 3D target that follows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gliomark.cases.case import Case, read_case
from gliomark.cases.geometry import Array
from gliomark.cases.studies import CaseFiles
from gliomark.marks import weak
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region
from gliomark.segmentation.from_marks import Growth, checked_weak_labels, grow
from gliomark.segmentation.masks import dilate, erode
from gliomark.segmentation.tissues import divide_tissues
from gliomark.workspace.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Example:
    case: Case
    marks: Marks
    label: Label | None

    @property
    def tissues(self) -> bool:
        """Whether it shows where one tissue ends and another begins."""
        if self.label:
            return self.label.tissues and bool(self.target.min() < Region.BACKGROUND)
        return len(np.unique(self.marks.scribbles.of(TISSUES).regions)) > 1

    @cached_property
    def growth(self) -> Growth:
        return grow(self.case, self.marks)

    @cached_property
    def target(self) -> Array:
        """Region codes on the working grid, zero where unknown. A final label outranks marks."""
        if self.label:
            codes = np.ascontiguousarray(self.label.on(self.case.working).codes)
            return np.where(codes == 0, np.uint8(Region.BACKGROUND), codes)
        target = np.zeros(self.case.head.shape, np.uint8)
        if self.marks.ellipses or self.marks.scribbles.tumour:
            self._grow_into(target)
        target[~self.case.head] = Region.BACKGROUND
        indices, inside = self.case.working.nearest(self.marks.scribbles.points)
        target[*indices.T] = self.marks.scribbles.regions[inside]
        self.__dict__.pop("growth", None)  # It holds a copy of the image.
        return target

    def _grow_into(self, target: Array) -> None:
        """Extend the marks into 3D. The border, and all else that looks alike, stay unknown."""
        case, growth = self.case, self.growth
        sure = erode(growth.tumour)
        target[~dilate(growth.tumour) & ~growth.lookalikes.mask(separate_only=False)] = (
            Region.BACKGROUND
        )
        target[sure] = Region.WHOLE_TUMOR
        if self.tissues:
            target[sure] = divide_tissues(case, growth.look, sure, self.marks.scribbles.of(TISSUES))

        drawn = checked_weak_labels(case, self.marks, case.working, growth)
        tumour, healthy = drawn == weak.FOREGROUND, drawn == weak.BACKGROUND
        disputed = (tumour & (target == Region.BACKGROUND)) | (healthy & sure)
        target[tumour & (target == 0)] = Region.WHOLE_TUMOR
        target[healthy] = Region.BACKGROUND
        target[disputed] = 0


def read_example(files: CaseFiles, workspace: Workspace) -> Example:
    case = read_case(files)
    return Example(case, workspace.marks(case), workspace.label(case, files))
