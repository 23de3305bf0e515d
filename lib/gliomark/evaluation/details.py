"""The scores beyond Dice: of surfaces, and lesion by lesion as in BraTS 2023."""

import cc3d
import numpy as np

from gliomark.cases.geometry import Array, Grid, bounding_box
from gliomark.evaluation.lesions import SMALLEST_ML, lesion_zones, margin_voxels
from gliomark.evaluation.scores import REGIONS, Scores, dice
from gliomark.evaluation.surfaces import MISSED_MM, surface_scores
from gliomark.marks.label import Label

DETAILS = ("hd95", "surface_dice", "lesion_dice", "lesion_hd95", "missed_lesions", "false_lesions")


def detailed_scores(result: Label, reference: Label, tolerance_mm: float) -> dict[str, Scores]:
    """Each of `DETAILS` by region. TC and ET are None unless both labels have tissues."""
    codes = result.on(reference.grid).codes
    scores: dict[str, Scores] = {name: dict.fromkeys(REGIONS) for name in DETAILS}
    for region in REGIONS if result.tissues and reference.tissues else ["WT"]:
        ours, theirs = np.isin(codes, REGIONS[region]), np.isin(reference.codes, REGIONS[region])
        found = surface_scores(ours, theirs, reference.grid, tolerance_mm)._asdict()
        for name, score in (found | lesion_scores(ours, theirs, reference.grid)).items():
            scores[name][region] = score
    return scores


def lesion_scores(result: Array, reference: Array, grid: Grid) -> dict[str, float]:
    """Means over the reference's lesions and the result's false ones, whatever their sizes.

    A lesion is compared with all the parts of the result that reach into its margin.
    """
    pairs, missed, false = [], 0, 0
    if result.any() or reference.any():
        box = bounding_box(result | reference, margin_voxels(grid))
        result, reference, grid = result[box], reference[box], grid.crop(box)
        parts, count = cc3d.connected_components(result, connectivity=26, return_N=True)
        zones = lesion_zones(reference, grid)
        for number in range(1, zones.max() + 1):
            zone = zones == number
            lesion = zone & reference
            if round(np.count_nonzero(lesion) * grid.voxel_ml, 6) > SMALLEST_ML:
                found = np.isin(parts, np.unique(parts[zone & result]))
                pairs.append((dice(found, lesion), surface_scores(found, lesion, grid).hd95))
                missed += not found.any()
        false = count - len(np.unique(parts[result & (zones != 0)]))
    overlap, distance = np.mean(pairs + [(0, MISSED_MM)] * false or [(1, 0)], axis=0).tolist()
    return {
        "lesion_dice": overlap,
        "lesion_hd95": distance,
        "missed_lesions": missed,
        "false_lesions": false,
    }
