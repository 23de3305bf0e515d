"""A classifier that is small enough to be fitted within a request."""

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.geometry import Array

_HIDDEN, _RATE = 32, 0.03
_CHUNK = 8192  # Rows whose hidden layer fits in the processor's cache.


class Perceptron:
    """One hidden layer. Fitting again continues from the last fit.

    The gradient and Adam's step are written out: on so small a network, autograd and
    `torch.optim` would take several times as long as the arithmetic.
    """

    def __init__(self, inputs: int, classes: int, batch: int = 256) -> None:
        self._batch = batch
        self._shapes = [(_HIDDEN, inputs), (_HIDDEN, 1), (classes, _HIDDEN), (classes, 1)]
        self._ends = np.cumsum([rows * columns for rows, columns in self._shapes])
        self._rng = np.random.default_rng(0)
        self._flat = 0.15 * self._rng.standard_normal(self._ends[-1], np.float32)

    def fit(
        self, features: Tensor, classes: Array, weights: Array, steps: int, decay: float
    ) -> None:
        """Adam on the cross-entropy of samples (N, F), each drawn as often as its weight says."""
        if not len(features):
            return
        mean, square, gradient = np.zeros((3, len(self._flat)), np.float32)
        (w1, b1, w2, b2), (dw1, db1, dw2, db2) = map(self._layers, (self._flat, gradient))
        samples, targets = features.numpy(), np.eye(len(b2), dtype=np.float32)[:, classes]
        # Evenly spaced draws give each batch its share of every class.
        spaced = (np.arange(self._batch) + self._rng.random((steps, 1))) / self._batch
        batches = np.searchsorted(np.cumsum(weights)[:-1], spaced * weights.sum())
        ones = np.ones((self._batch, 1), np.float32)
        for step, batch in enumerate(batches, 1):
            rows = samples.take(batch, 0)
            hidden = np.maximum(w1 @ rows.T + b1, 0)
            odds = np.exp((w2 @ hidden + b2).clip(-30, 30))
            error = (odds / odds.sum(0) - targets.take(batch, 1)) / self._batch
            inner = (w2.T @ error) * (hidden > 0)
            dw1[:], db1[:] = inner @ rows, inner @ ones
            dw2[:], db2[:] = error @ hidden.T, error @ ones
            gradient += decay * self._flat
            mean += (gradient - mean) * (0.2 / (1 - 0.8**step))
            square += (gradient**2 - square) * (0.05 / (1 - 0.95**step))
            rate = _RATE * min(1, 2 * (steps + 1 - step) / steps)
            self._flat -= rate * mean / (np.sqrt(square) + 1e-8)

    def scores(self, features: Tensor) -> Array:
        """Logits (classes, N)."""
        w1, b1, w2, b2 = map(torch.from_numpy, self._layers(self._flat))
        hidden = (torch.addmm(b1.T, rows, w1.T).relu_() for rows in features.split(_CHUNK))
        return torch.cat([torch.addmm(b2, w2, chunk.T) for chunk in hidden], dim=1).numpy()

    def _layers(self, flat: Array) -> list[Array]:
        parts = np.split(flat, self._ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]
