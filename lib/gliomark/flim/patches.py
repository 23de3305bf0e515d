"""The 3×3×3 neighbourhoods of chosen voxels."""

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.geometry import Array

TAPS = 27
CENTRE = TAPS // 2
_OFFSETS = np.indices((3, 3, 3)).reshape(3, -1).T - 1


class Patches:
    """Reads patches from an image (X, Y, Z, C), whose edge voxels repeat beyond it."""

    def __init__(self, image: Array) -> None:
        self._image = image = np.ascontiguousarray(image)
        self._steps = np.array([image.shape[1] * image.shape[2], image.shape[2], 1])
        self._last, channels = np.array(image.shape[:3]) - 1, image.shape[3]
        # Three voxels along the last axis are adjacent in memory, so a patch is nine such rows.
        values = torch.from_numpy(image if image[..., 0].size > 2 else image.repeat(3, 0)).ravel()
        self._rows = values.unfold(0, 3 * channels, channels)
        self._starts = torch.from_numpy(_OFFSETS[::3] @ self._steps)

    def at(self, indices: Array) -> Tensor:
        """The patches (N, 27, C) float32 centred on indices (N, 3)."""
        places = torch.from_numpy(indices @ self._steps)[:, None] + self._starts
        rows = self._rows.index_select(0, places.ravel().clamp_(0, len(self._rows) - 1))
        patches = rows.view(len(indices), TAPS, self._image.shape[3])
        at_edge = np.flatnonzero((indices == 0) | (indices == self._last)) // 3
        if at_edge.size:
            around = (indices[at_edge, None] + _OFFSETS).clip(0, self._last) @ self._steps
            patches.numpy()[at_edge] = self._image.reshape(-1, patches.shape[2]).take(around, 0)
        return patches.float()
