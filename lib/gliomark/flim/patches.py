"""The 3×3×3 neighbourhoods of chosen voxels."""

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.geometry import Array

TAPS = 27
CENTRE = TAPS // 2


class Patches:
    """Reads patches from an image (X, Y, Z, C), whose edge voxels repeat beyond it."""

    def __init__(self, image: Array, dilation: int = 1) -> None:
        padded = np.pad(image, [(dilation, dilation)] * 3 + [(0, 0)], mode="edge")
        padded = np.ascontiguousarray(padded)
        self._steps = np.array(padded.strides[:3]) // padded.strides[2]
        self._taps = dilation * np.indices((3, 3, 3)).reshape(3, -1).T @ self._steps
        self._dtype, self._channels = padded.dtype, padded.shape[3]
        # With a voxel's channels as one item, a patch is a plain gather.
        self._voxels = padded.view(f"V{padded.strides[2]}").ravel()

    def at(self, indices: Array) -> Tensor:
        """The patches (N, 27, C) float32 centred on indices (N, 3)."""
        voxels = self._voxels.take((indices @ self._steps)[:, None] + self._taps)
        values = voxels.view(self._dtype).reshape(len(indices), TAPS, self._channels)
        return torch.from_numpy(values).float()
