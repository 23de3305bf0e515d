"""What a kind of model must say for the common run to train it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gliomark import distributed
from gliomark.cases.studies import CaseFiles
from gliomark.errors import ConflictError, InputError
from gliomark.networks.base import Network
from gliomark.networks.model import Model
from gliomark.training.engine import Stage
from gliomark.training.examples import Example, read_example
from gliomark.training.options import Options
from gliomark.training.pool import CAPACITY, Pool
from gliomark.workspace.annotations import Tag
from gliomark.workspace.workspace import Workspace, scattered


@dataclass(eq=False)
class Cohort:
    """Annotated cases. It notes which were used and which could not be, and why."""

    cases: dict[str, CaseFiles]
    workspace: Workspace
    rng: np.random.Generator
    used: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)

    def having(self, tag: Tag) -> list[str]:
        """The ids of the cases with this saved, in a fixed order."""
        saved = self.workspace.saved_tags()
        return scattered(
            name
            for name, files in self.cases.items()
            if tag in saved.get(name, ()) or (tag is Tag.FINAL and files.labels)
        )

    def read[T](self, name: str, prepare: Callable[[Example], T | None]) -> T | None:
        """What `prepare` makes of a case, or None if it is of no use."""
        try:
            item = prepare(read_example(self.cases[name], self.workspace))
        except InputError as error:
            self.skipped[name] = str(error)
            return None
        if item is not None:
            self.used.add(name)
        return item

    def pool[T](
        self,
        prepare: Callable[[Example], T | None],
        need: str,
        ids: list[str] | None = None,
        *,
        share: bool = True,
        capacity: int = CAPACITY,
    ) -> Pool[T]:
        """Cases prepared for a sampler. `need` says what a case must have to be of use.

        With `share`, a process takes its own share of them, unless none of those is of use.
        """

        def pool_of(names: Sequence[str]) -> Pool[T]:
            return Pool(names, lambda name: self.read(name, prepare), self.rng, need, capacity)

        ids = list(self.cases) if ids is None else ids
        if share and distributed.size() > 1:
            with suppress(ConflictError):
                return pool_of(distributed.own_share(ids))
        return pool_of(ids)


class Recipe[O: Options](ABC):
    """One run's way to a model. `tissues` becomes true once it has seen tissues told apart."""

    network: Network
    tissues: bool
    start: Model | None = None
    """The model that it goes on from, if the one offered fits its settings."""
    seconds_per_case: float = 0.6
    """About how long its network takes over a whole case on two cores."""

    @abstractmethod
    def __init__(self, cohort: Cohort, options: O, start: Model | None) -> None: ...

    @abstractmethod
    def stages(self) -> Iterator[Stage]:
        """Each stage, made when its turn comes."""


def merge_notes(recipe: Recipe[Any], cohort: Cohort) -> None:
    """Add what the other processes have noted of their cases. All call this at the same point."""
    for tissues, used, skipped in distributed.gather((recipe.tissues, cohort.used, cohort.skipped)):
        recipe.tissues |= tissues
        cohort.used |= used
        cohort.skipped |= skipped
