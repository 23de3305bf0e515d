"""What an export holds."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gliomark.cases.sequences import Sequence

_ONLY_FOR = {
    "numbering": "nifti",
    "classes": "nnunet",
    "sequences": "nnunet",
    "series": "dicom-seg",
}


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal["nifti", "nnunet", "dicom-seg", "csv"]
    include: Literal["accepted", "annotated", "all"] = "annotated"
    cases: tuple[str, ...] = ()
    numbering: Literal[2021, 2023] = 2023
    classes: Literal["tissues", "whole_tumor"] | None = None
    sequences: tuple[Sequence, ...] | None = Field(None, min_length=1)
    series: Sequence | None = None

    @model_validator(mode="after")
    def _fit_the_format(self) -> Self:
        for name, wanted in _ONLY_FOR.items():
            if name in self.model_fields_set and self.format != wanted:
                raise ValueError(f"{name} is an option of the format {wanted}, not {self.format}")
        return self
