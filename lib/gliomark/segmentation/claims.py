"""Which voxels a stroke shows to be wrong, besides its own.

People draw in the middle of an error. So a stroke claims what is near it, looks more like it than
like the bulk of the wrong label, and lies little deeper in that label than the stroke does.
"""

import numpy as np
import torch

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, indices_of
from gliomark.segmentation.masks import dilate, distance_to

_DEEPEST = 16
# Log-odds for each of `_measures`, by a regression on simulated corrections of the training cases:
# for a stroke that moves the outline, and for one that changes a tissue.
_WEIGHTS = {
    True: np.array([3.1, -1.5, -0.3, 2.45, 0.23, 1.75, -1.45], np.float32),
    False: np.array([3.3, -1.8, -0.7, 3.3, 0.4, 0.3, -0.5], np.float32),
}


def claim_odds(
    case: Case, box: Box, candidates: Array, right: Array, points: Array, *, outline: bool
) -> tuple[Array, Array]:
    """The log-odds (N,) of each candidate in a box, and its distance (N,) from the stroke.

    `right` is where the label is as the stroke would have it.
    """
    rows, distance = _measures(case, box, candidates, right, points)
    return _WEIGHTS[outline] @ rows, distance


def _measures(
    case: Case, box: Box, candidates: Array, right: Array, points: Array
) -> tuple[Array, Array]:
    grid, corner = case.working.crop(box), [part.start for part in box]
    indices, seeds = indices_of(candidates), grid.nearest(points)[0]
    distance = distance_to(points, grid.to_world(indices))
    depths, near = np.zeros(right.shape, np.uint8), right
    for _ in range(_DEEPEST):
        depths += ~near
        near = dilate(near)
    depth, own_depth = depths[candidates].astype(np.float32), np.median(depths[*seeds.T])
    shallower = np.log((own_depth + 2) / (depth + 2))

    looks, own = _looks(case, indices + corner), _looks(case, seeds + corner).mean(1, keepdims=True)
    deeper = looks[:, depth >= min(own_depth + 3, depth.max())].mean(1, keepdims=True)
    unlike, unlike_deeper = (np.sqrt(np.square(looks - mean).sum(0)) for mean in (own, deeper))
    # 1 for a look that is the stroke's, and 0 for that of the deeper voxels.
    along = (own - deeper)[:, 0] @ (looks - deeper) / (np.square(own - deeper).sum() + 0.3)
    rows = [
        np.ones_like(distance),
        np.log1p(distance / 3),
        unlike.clip(max=6),
        shallower.clip(max=0.8),
        unlike_deeper.clip(max=6),
        along.clip(-1, 1.5),
        np.full_like(distance, np.log(own_depth + 2)),
    ]
    return np.array(rows, np.float32), distance


def _looks(case: Case, indices: Array) -> Array:
    """(4, N): half the voxel's own intensities, and half its 2 mm cell's, against noise."""
    own, cell = (
        image.reshape(-1, 4).take(np.ravel_multi_index(tuple(at.T), image.shape[:3]), axis=0)
        for image, at in ((case.image, indices), (case.coarse, indices // 2))
    )
    return np.asarray(((torch.from_numpy(own).float() + torch.from_numpy(cell)) / 2).T.contiguous())
