"""A case with what is known about it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gliomark.cases.case import Case, read_case
from gliomark.cases.studies import CaseFiles
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region
from gliomark.networks.model import Model
from gliomark.segmentation.proposal import propose
from gliomark.training.targets import Target, target_of_label, target_of_marks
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
            return self.label.tissues and bool(self.target.codes.min() < Region.BACKGROUND)
        return len(np.unique(self.marks.scribbles.of(TISSUES).regions)) > 1

    @cached_property
    def target(self) -> Target:
        """Made with no trained weights. A final label outranks marks."""
        if self.label:
            return target_of_label(self.case, self.label)
        return target_of_marks(self.case, self.marks, None)

    def target_with(self, teacher: Model | None) -> Target:
        """`target`, with a model's help in growing the marks and in dividing a whole tumour."""
        if teacher is None or (self.label and (self.tissues or not teacher.tissues)):
            return self.target
        if not self.label:
            return target_of_marks(self.case, self.marks, teacher)
        codes = self.target.codes.copy()
        tumour = codes == Region.WHOLE_TUMOR
        codes[tumour] = propose(self.case, self.marks, teacher, tumour).codes[tumour]
        return Target(codes)


def read_example(files: CaseFiles, workspace: Workspace) -> Example:
    case = read_case(files)
    return Example(case, workspace.marks(case), workspace.label(case, files))
