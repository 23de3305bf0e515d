"""Change a label near the strokes that contradict it, and nowhere else."""

import numpy as np
from scipy import ndimage

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles
from gliomark.segmentation.masks import dilate, distance_to, erode, mask_of, parts_touching

_REACH_MM = 10
# Beyond this many, markers are specks that no hand drew. They keep only their own voxels.
_MOST_MARKERS = 300
# In robust standard deviations, over the sequences: a voxel this different stops a stroke's spread.
_DIFFERENT = 2.0


def contradicts(regions: Array, codes: Array) -> Array:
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


def adopt_near_strokes(case: Case, codes: Array, proposal: Array, strokes: Scribbles) -> None:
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


def spread_strokes(case: Case, codes: Array, strokes: Scribbles, tumour_code: int) -> None:
    """Let each marker that the label mostly contradicts claim the similar voxels round it."""
    indices, inside = case.working.nearest(strokes.points)
    strokes = strokes[inside]
    wrong = contradicts(strokes.regions, codes[*indices.T])
    share = np.bincount(strokes.markers, wrong) / np.maximum(np.bincount(strokes.markers), 1)
    for marker in np.flatnonzero(share > 0.3)[:_MOST_MARKERS]:
        chosen = wrong & (strokes.markers == marker)
        points, region = strokes.points[chosen], strokes.regions[chosen][0]
        reach = _REACH_MM * share[marker]
        box = case.working.box_around(points, reach)
        grid = case.working.crop(box)
        seeds = mask_of(grid.nearest(points)[0], grid.shape)
        image = ndimage.uniform_filter(case.image[box].astype(np.float32), (3, 3, 3, 1))
        candidates = contradicts(region, codes[box]) & case.head[box]
        at = grid.to_world(np.argwhere(candidates))
        distance = distance_to(points, at)
        difference = np.linalg.norm(image[candidates] - image[seeds].mean(0), axis=1)
        rival = distance_to(strokes.points[strokes.regions != region], at)
        candidates[candidates] = (np.hypot(distance / reach, difference / _DIFFERENT) < 1) & (
            distance < rival
        )
        code = {Region.BACKGROUND: 0, Region.WHOLE_TUMOR: tumour_code}.get(region, region)
        codes[box][parts_touching(candidates | seeds, seeds)] = code


def impose_strokes(codes: Array, indices: Array, regions: Array, tumour_code: int) -> None:
    """Give each marked voxel (N, 3) the class that the user gave it."""
    wanted = np.where(regions == Region.WHOLE_TUMOR, tumour_code, regions)
    wanted[regions == Region.BACKGROUND] = 0
    wrong = contradicts(regions, codes[*indices.T])
    codes[*indices[wrong].T] = wanted[wrong]
