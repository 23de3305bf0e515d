"""Everything that a user has drawn on one case."""

from dataclasses import dataclass, field

import numpy as np

from gliomark.cases.case import Case
from gliomark.errors import InputError
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.scribbles import Scribbles


@dataclass(frozen=True, eq=False)
class Marks:
    ellipses: tuple[Ellipse, ...] = ()
    scribbles: Scribbles = field(default_factory=Scribbles)

    def __bool__(self) -> bool:
        return bool(self.ellipses or self.scribbles)

    def check(self, case: Case) -> None:
        """Refuse marks that miss the head: they come from another case or coordinate system."""
        for number, ellipse in enumerate(self.ellipses, 1):
            inside = np.concatenate([ellipse.outline(16, scale) for scale in (0, 0.3, 0.6)])
            if case.in_head(inside).mean() < 0.25:
                center = ", ".join(f"{value:.1f}" for value in ellipse.center)
                raise InputError(
                    f"Ellipse {number}, centred on ({center}), lies outside the head of {case.id}. "
                    "Positions are in RAS millimetres."
                )
        if not case.grid.nearest(self.scribbles.points)[1].all():
            raise InputError(f"Strokes or clicks lie outside the scan of {case.id} ({case.grid}).")
        tumour = self.scribbles.tumour
        if tumour and case.in_head(tumour.points).mean() < 0.5:
            raise InputError(f"The tumour strokes or clicks lie outside the head of {case.id}.")
