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
        image = np.ascontiguousarray(image)
        self._shape, self._dtype = image.shape, image.dtype
        self._steps = np.array([image.shape[1] * image.shape[2], image.shape[2], 1])
        # With a voxel's channels as one item, a patch is a plain gather.
        self._voxels = image.view(f"V{image.shape[3] * image.itemsize}").ravel()

    def at(self, indices: Array) -> Tensor:
        """The patches (N, 27, C) float32 centred on indices (N, 3)."""
        last = np.array(self._shape[:3]) - 1
        places = (indices @ self._steps)[:, None] + _OFFSETS @ self._steps
        at_edge = np.flatnonzero((indices == 0) | (indices == last)) // 3
        places[at_edge] = (indices[at_edge, None] + _OFFSETS).clip(0, last) @ self._steps
        values = self._voxels.take(places).view(self._dtype)
        return torch.from_numpy(values.reshape(len(indices), TAPS, self._shape[3])).float()
