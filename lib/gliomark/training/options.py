"""What a user can choose about a training run."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field


class Options(BaseModel, frozen=True, extra="forbid"):
    minutes: Annotated[float, Field(gt=0, le=7 * 24 * 60)] = 5.0
    """The time budget of the whole run, reading and validation included."""
    start: Literal["current", "starter", "scratch"] = "current"
    promote: Literal["if_better", "always"] = "if_better"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
