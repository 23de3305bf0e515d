"""Dice for the three regions that BraTS reports."""

import numpy as np

from gliomark.cases.geometry import Array, bounding_box
from gliomark.errors import InputError
from gliomark.marks.label import Label
from gliomark.marks.regions import TISSUES, Region

REGIONS = {
    "WT": (*TISSUES, Region.WHOLE_TUMOR),
    "TC": (Region.NECROTIC_CORE, Region.ENHANCING_TUMOR),
    "ET": (Region.ENHANCING_TUMOR,),
}

type Scores = dict[str, float | None]


def dice(result: Array, reference: Array) -> float:
    """Of two masks. Two empty ones score 1."""
    total = np.count_nonzero(result) + np.count_nonzero(reference)
    return float(2 * np.count_nonzero(result & reference) / total) if total else 1.0


def score_codes(result: Array, reference: Array, *, tissues: bool) -> Scores:
    """Dice by region of two arrays of region codes. Without `tissues`, TC and ET are None."""
    return {
        name: dice(np.isin(result, codes), np.isin(reference, codes))
        if tissues or name == "WT"
        else None
        for name, codes in REGIONS.items()
    }


def score_label(result: Label, reference: Label) -> Scores:
    if not result.grid.has_same_voxels(reference.grid):
        raise InputError(f"The result is {result.grid} but the reference is {reference.grid}.")
    codes = result.on(reference.grid).codes
    box = bounding_box(codes | reference.codes)
    return score_codes(
        codes[box], reference.codes[box], tissues=result.tissues and reference.tissues
    )


def mean_scores(scores: list[Scores]) -> Scores:
    """The mean over the cases that have each score."""
    found = {name: [s for case in scores if (s := case.get(name)) is not None] for name in REGIONS}
    return {name: float(np.mean(values)) if values else None for name, values in found.items()}
