"""Pay for a process's first request before a user makes it."""

from gliomark.cases.case import case_of
from gliomark.cases.studies import CaseFiles
from gliomark.demo.phantom import GRID, phantom
from gliomark.marks.marks import Marks
from gliomark.segmentation.pipeline import segment_case
from gliomark.workspace.workspace import Workspace


def warm_up(workspace: Workspace) -> None:
    """Segment a generated case. That loads the model, compiles kernels and grows the heap."""
    scans = {sequence: (scan, GRID) for sequence, scan in phantom(0)[0].items()}
    segment_case(case_of(CaseFiles("phantom"), scans), Marks(), workspace.models.served("auto"))
