"""What a voxel looks like to FLIM filters that were fitted to one case's marks."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.flim.filters import FilterBank, MarkedPatches
from gliomark.flim.patches import CENTRE, TAPS, Patches

_CHUNK = 8192  # Voxels whose patches fit in the processor's cache.
# Scaled down, the many activations lean on the weight decay more than the four intensities do.
_FILTER_SCALE = 0.1


class Appearance:
    """Features of any voxel of a case, from filters fitted to markers, each of indices (N, 3)."""

    def __init__(self, case: Case, markers: list[Array]) -> None:
        self._patches = Patches(case.image)
        numbers = np.repeat(np.arange(len(markers)), [len(marker) for marker in markers])
        marked = MarkedPatches(self._patches.at(np.concatenate(markers)), numbers)
        bank = FilterBank.fit([marked], per_marker=4, per_image=24)
        # The voxel's own intensities are filters too, of one tap and with no ReLU.
        own = torch.eye(bank.filters.shape[1]).unflatten(0, (TAPS, -1))[CENTRE]
        filters = torch.cat([own, _FILTER_SCALE * bank.filters])
        weights, self._biases = replace(bank, filters=filters).folded()
        self._weights = weights.flatten(1).T.contiguous()
        self._least = torch.where(torch.arange(len(filters)) < len(own), -torch.inf, 0)

    def features(self, indices: Array) -> Tensor:
        """(N, F): the voxel's own intensities, and each filter's activation."""
        rows = torch.empty(len(indices), len(self._biases))
        for start in range(0, len(indices), _CHUNK):
            patches = self._patches.at(indices[start : start + _CHUNK]).flatten(1)
            chunk = rows[start : start + _CHUNK]
            torch.addmm(self._biases, patches, self._weights, out=chunk).clamp_(min=self._least)
        return rows
