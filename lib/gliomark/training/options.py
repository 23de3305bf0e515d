"""What a user can choose about a training run."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field


class Options(BaseModel, frozen=True, extra="forbid"):
    minutes: Annotated[float, Field(gt=0, le=7 * 24 * 60)] = 5.0
    """The time budget of the whole run, reading and validation included."""
    start: Literal["current", "starter", "scratch", "transfer"] = "current"
    promote: Literal["if_better", "always"] = "if_better"
    steps: Annotated[int, Field(ge=0)] = 0
    """If not 0, each stage ends after so many steps, unless time runs out first."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    resume: bool = True
    """Whether to go on from the checkpoint of the same run, if that was cut short."""


class MultiStreamOptions(Options, frozen=True):
    preset: Literal["default", "paper"] = "default"
    stages: Literal["both", "ellipses", "dense"] = "both"
    sequences: Literal["available", "t1ce+flair"] = "available"
    slices: Literal["auto", "nine", "eighteen"] = "auto"
    inner: Annotated[float, Field(gt=0, le=1)] = 0.9
    outer: Annotated[float, Field(ge=1, le=3)] = 1.2
    dense_cases: Annotated[int, Field(ge=1)] = 19
    """The most final labels that refine a model of ellipses."""
    split: Literal["workspace", "60/20/20", "20/80"] = "workspace"


class SUNetOptions(Options, frozen=True):
    preset: Literal["default", "paper"] = "default"
    regime: Literal["ms-flim", "ms-flim-tuned", "flim", "backpropagation", "no-backpropagation"] = (
        "ms-flim"
    )
    filters: Literal["saved", "automatic"] = "saved"
    """Whether a selection that the user saved overrules the automatic one."""
