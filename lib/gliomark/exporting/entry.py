"""A case to export, with its label and where that came from."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from gliomark.cases.case import Case, read_case, read_scans
from gliomark.cases.geometry import Array, resample
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.segmentation.pipeline import Segmentation, segment_case
from gliomark.workspace.annotations import PACS_USER, Tag
from gliomark.workspace.workspace import Workspace


class LabelSource(StrEnum):
    FINAL = "final"
    SUPPLIED = "supplied"
    MARKS = "marks"
    AUTOMATIC = "automatic"

    @property
    def accepted(self) -> str:
        """Whether a person accepted the label. Nothing tells who or what made a `seg` file."""
        return {LabelSource.FINAL: "yes", LabelSource.SUPPLIED: "unknown"}.get(self, "no")

    @property
    def caption(self) -> str:
        """At most 64 letters, which is what DICOM's descriptions hold."""
        return {
            LabelSource.FINAL: "Accepted by a person",
            LabelSource.SUPPLIED: "Supplied with the scans; not known to be accepted by a person",
            LabelSource.MARKS: "Computed from marks; not accepted by a person",
            LabelSource.AUTOMATIC: "Computed automatically; not accepted by a person",
        }[self]


def source_of(files: CaseFiles, workspace: Workspace) -> LabelSource:
    tags = workspace.tags(files.id)
    if Tag.FINAL in tags:
        from_pacs = workspace.history(files.id, Tag.FINAL)[-1]["user"] == PACS_USER
        return LabelSource.SUPPLIED if from_pacs else LabelSource.FINAL
    if files.labels:
        return LabelSource.SUPPLIED
    return LabelSource.MARKS if tags else LabelSource.AUTOMATIC


@dataclass(frozen=True, eq=False)
class Entry:
    """Reads and computes only what a format asks it for."""

    files: CaseFiles
    workspace: Workspace
    source: LabelSource

    @cached_property
    def case(self) -> Case:
        return read_case(self.files)

    @cached_property
    def final(self) -> Label | None:
        return self.workspace.label(self.case, self.files)

    @cached_property
    def marks(self) -> Marks:
        return self.workspace.marks(self.case)

    @cached_property
    def label(self) -> Label:
        """On the case's grid: the final label, or else what `gliomark segment` would give."""
        return (self.final or self._computed.label).on(self.case.grid)

    @property
    def model_version(self) -> str | None:
        return None if self.final else self._computed.model_version

    @property
    def warnings(self) -> list[str]:
        return [] if self.final else list(self._computed.summary()["warnings"])

    def scans(self, sequences: list[Sequence]) -> list[Array]:
        """With their own intensities, on the case's grid."""
        stored = read_scans(self.files, sequences).values()
        return [resample(scan, grid, self.case.grid) for scan, grid in stored]

    def making(self) -> dict[str, Any]:
        return {"model_version": self.model_version, "warnings": self.warnings}

    def acceptance(self) -> dict[str, Any]:
        is_final = self.source is LabelSource.FINAL
        record = self.workspace.history(self.files.id, Tag.FINAL)[-1] if is_final else {}
        return {
            "accepted": self.source.accepted,
            "label_source": self.source.value,
            "accepted_by": record.get("user") or None,
            "accepted_at": record.get("saved"),
        }

    @cached_property
    def _computed(self) -> Segmentation:
        return segment_case(self.case, self.marks, self.workspace.models.served("auto"))
