"""Learn what the marked tissues of one case look like: FLIM features and a small perceptron."""

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.flim.filters import FilterBank, MarkedPatches
from gliomark.flim.patches import CENTRE, Patches

_CHUNK = 8192  # Voxels whose patches fit in the processor's cache.
# Scaled down, the many activations lean on the weight decay more than the four intensities do.
_FILTER_SCALE = 0.1
_HIDDEN, _RATE = 32, 0.03


class Appearance:
    """Features of any voxel of a case, from filters fitted to markers, each of indices (N, 3)."""

    def __init__(self, case: Case, markers: list[Array]) -> None:
        self._patches = Patches(case.image)
        numbers = np.repeat(np.arange(len(markers)), [len(marker) for marker in markers])
        marked = MarkedPatches(self._patches.at(np.concatenate(markers)), numbers)
        self._bank = FilterBank.fit([marked], per_marker=4, per_image=24)

    def features(self, indices: Array) -> Tensor:
        """(N, F): the voxel's own intensities, and each filter's activation."""
        rows = []
        for start in range(0, max(len(indices), 1), _CHUNK):
            patches = self._patches.at(indices[start : start + _CHUNK])
            own = (patches[:, CENTRE] - self._bank.mean) / self._bank.deviation
            rows.append(torch.cat([own, self._bank.transform(patches) * _FILTER_SCALE], dim=1))
        return torch.cat(rows)


class Perceptron:
    """One hidden layer. Fitting again continues from the last fit.

    The gradient and Adam's step are written out: on so small a network, autograd and
    `torch.optim` would take several times as long as the arithmetic.
    """

    def __init__(self, inputs: int, classes: int) -> None:
        shapes = [(_HIDDEN, inputs), (_HIDDEN, 1), (classes, _HIDDEN), (classes, 1)]
        sizes = [rows * columns for rows, columns in shapes]
        self._flat = 0.15 * torch.randn(sum(sizes), generator=torch.Generator().manual_seed(0))
        self._layers = [p.view(s) for p, s in zip(self._flat.split(sizes), shapes, strict=True)]

    def fit(
        self, features: Tensor, classes: Array, weights: Array, steps: int, decay: float
    ) -> None:
        """Full-batch Adam on the weighted cross-entropy of samples (N, F)."""
        w1, b1, w2, b2 = self._layers
        targets = torch.eye(len(b2))[:, classes]
        share = torch.from_numpy(weights / weights.sum()).float()
        mean, square = torch.zeros(2, len(self._flat))
        for step in range(1, steps + 1):
            hidden = torch.addmm(b1, w1, features.T).relu_()
            error = torch.addmm(b2, w2, hidden).softmax(0).sub_(targets).mul_(share)
            inner = (w2.T @ error).mul_(hidden.sign())
            parts = (inner @ features, inner.sum(1), error @ hidden.T, error.sum(1))
            gradient = torch.cat([part.ravel() for part in parts]).add_(self._flat, alpha=decay)
            mean.lerp_(gradient, 0.2 / (1 - 0.8**step))
            square.lerp_(gradient.square(), 0.05 / (1 - 0.95**step))
            rate = _RATE * min(1, 2 * (steps + 1 - step) / steps)
            self._flat.addcdiv_(mean, square.sqrt().add_(1e-8), value=-rate)

    def scores(self, features: Tensor) -> Array:
        """Logits (classes, N)."""
        w1, b1, w2, b2 = self._layers
        chunks = [torch.addmm(b1, w1, rows.T).relu_() for rows in features.split(_CHUNK)]
        return torch.cat([torch.addmm(b2, w2, hidden) for hidden in chunks], dim=1).numpy()
