"""Change a label near the strokes that contradict it, and nowhere else."""

import numpy as np
from scipy import ndimage

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, bounding_box, indices_of
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES, Region
from gliomark.marks.scribbles import Scribbles
from gliomark.segmentation.claims import claim_odds
from gliomark.segmentation.masks import (
    dilate,
    distance_to,
    erode,
    mask_of,
    parts_touching,
)
from gliomark.segmentation.tissues import THOROUGH_VOXELS

# How far a stroke can reach as a correction, and as one of the marks that a label was made from.
CORRECTING_MM, _INSISTING_MM = 24, 10
# Only the longest markers reach that far. Beyond the second count they are specks that no hand
# drew, and keep only their own voxels.
_FAR_REACHING, _MOST_MARKERS = 12, 300
_BESIDE_MM = 6  # A stroke that is further from the label may mark another lesion.


def contradicts(regions: Array | int, codes: Array) -> Array:
    """Which marked regions (N,) disagree with the label codes (N,) under them."""
    either_undivided = (regions == Region.WHOLE_TUMOR) | (codes == Region.WHOLE_TUMOR)
    wrong_tissue = (codes != regions) & ~either_undivided
    return np.where(regions == Region.BACKGROUND, codes != 0, (codes == 0) | wrong_tissue)


def fill_under_strokes(codes: Array, strokes: Array) -> None:
    """In a single label map, strokes hide the label under them. Continue it from around."""
    box = bounding_box(dilate(codes != 0, 2) & strokes, margin=4)
    if strokes[box].any() and not strokes[box].all():
        nearest = ndimage.distance_transform_edt(
            strokes[box], return_distances=False, return_indices=True
        )
        codes[box] = np.where(codes[box] != 0, codes[box], codes[box][*nearest])


def is_touch_up(case: Case, marks: Marks, codes: Array) -> bool:
    """Whether the marks only mend this label here and there, so that no new outline is needed."""
    strokes = marks.scribbles.tumour
    centres = _centres(case, marks)
    if len(strokes) >= THOROUGH_VOXELS or codes.max() == Region.WHOLE_TUMOR:
        return False
    return bool(codes[*centres.T].all()) and all(
        codes[case.working.box_around(strokes.points[strokes.markers == marker], _BESIDE_MM)].any()
        for marker in np.unique(strokes.markers)
    )


def corrected(case: Case, marks: Marks, current: Array, proposal: Array, tumour_code: int) -> Array:
    """The current codes, changed where strokes or a new lesion's ellipse call for it.

    `proposal` is the label of all the marks. A few strokes move its outline well, but not its
    tissues.
    """
    strokes, adopted, spread = marks.scribbles, current.copy(), current.copy()
    if marks.ellipses or strokes.tumour:
        _adopt_near_strokes(case, adopted, proposal, strokes)
    centres = _centres(case, marks)
    missing = mask_of(centres[adopted[*centres.T] == 0], current.shape)
    if missing.any():
        new = parts_touching((proposal != 0) & (adopted == 0), missing)
        adopted[new] = proposal[new]
    spread_strokes(case, spread, strokes, tumour_code, CORRECTING_MM)
    thorough = len(strokes.of(TISSUES)) >= THOROUGH_VOXELS
    taken = adopted != current if thorough else (adopted == 0) != (current == 0)
    return np.where(taken & ((adopted == 0) | (spread == current) | thorough), adopted, spread)


def _centres(case: Case, marks: Marks) -> Array:
    """The ellipses' centres (N, 3), as indices of the working grid."""
    return case.working.nearest(np.array([e.center for e in marks.ellipses]).reshape(-1, 3))[0]


def _adopt_near_strokes(case: Case, codes: Array, proposal: Array, strokes: Scribbles) -> None:
    """Take from `proposal` each differing part that a contradicting stroke lies in."""
    indices, inside = case.working.nearest(strokes.points)
    regions, old, new = strokes.regions[inside], codes[*indices.T], proposal[*indices.T]
    mended = contradicts(regions, old) & ~contradicts(regions, new)
    box = bounding_box(codes != proposal, margin=2)
    before, after = codes[box].copy(), proposal[box]
    for region in np.unique(regions[mended]):
        differing = contradicts(region, before) & ~contradicts(region, after)
        seeds = mask_of(indices[mended & (regions == region)], codes.shape)[box]
        # Two outlines differ by a thin rind everywhere. Eroding keeps a change from following it.
        part = dilate(parts_touching(erode(differing), dilate(seeds, 2)), 2, within=differing)
        codes[box][part] = after[part]


def spread_strokes(
    case: Case, codes: Array, strokes: Scribbles, tumour_code: int, reach_mm: float = _INSISTING_MM
) -> None:
    """Let each marker that the label mostly contradicts claim the error that it lies in."""
    indices, inside = case.working.nearest(strokes.points)
    strokes = strokes[inside]
    wrong = contradicts(strokes.regions, codes[*indices.T])
    counts = np.bincount(strokes.markers, wrong)
    share = counts / np.maximum(np.bincount(strokes.markers), 1)
    longest = [marker for marker in np.argsort(-counts, kind="stable") if share[marker] > 0.3]
    for place, marker in enumerate(longest[:_MOST_MARKERS]):
        chosen = wrong & (strokes.markers == marker)
        points, region = strokes.points[chosen], strokes.regions[chosen][0]
        reach = share[marker] * (reach_mm if place < _FAR_REACHING else _INSISTING_MM)
        box = case.working.box_around(points, reach)
        rivals = strokes.points[strokes.regions != region]
        code = {Region.BACKGROUND: 0, Region.WHOLE_TUMOR: tumour_code}.get(region, region)
        codes[box][_error_round(case, box, codes[box], points, region, rivals, reach)] = code


def _error_round(
    case: Case, box: Box, codes: Array, points: Array, region: int, rivals: Array, reach: float
) -> Array:
    """The voxels of a box that a stroke shows to be wrong."""
    grid = case.working.crop(box)
    seeds = mask_of(grid.nearest(points)[0], grid.shape)
    wrong = contradicts(region, codes)
    if not (seeds & wrong).any():
        return seeds & wrong
    was = np.bincount(codes[seeds & wrong]).argmax()
    candidates = (wrong if region == Region.BACKGROUND else codes == was) & case.head[box]
    right = codes != 0 if was == 0 else ~wrong
    if candidates.any():
        outline = bool(was == 0 or region == Region.BACKGROUND)
        odds, distance = claim_odds(case, box, candidates, right, points, outline=outline)
        candidates[candidates] = claimed = odds > 5 * (distance / reach) ** 6  # So it ends there.
        nearest_rival = distance_to(rivals, grid.to_world(indices_of(candidates)))
        candidates[candidates] = distance[claimed] < nearest_rival
    return parts_touching(candidates | seeds, seeds) & wrong


def impose_strokes(codes: Array, indices: Array, regions: Array, tumour_code: int) -> None:
    """Give each marked voxel (N, 3) the class that the user gave it."""
    wanted = np.where(regions == Region.WHOLE_TUMOR, tumour_code, regions)
    wanted[regions == Region.BACKGROUND] = 0
    wrong = contradicts(regions, codes[*indices.T])
    codes[*indices[wrong].T] = wanted[wrong]
