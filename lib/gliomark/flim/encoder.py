"""FLIM filter banks as network layers."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool3d, normalize

from gliomark.flim.filters import FilterBank
from gliomark.flim.patches import TAPS
from gliomark.networks.device import convolve

LAYERS = 3


class Layer(nn.Module):
    """Marker-based normalisation, a 3³ convolution and ReLU."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, bank: FilterBank) -> None:
        super().__init__()
        self.register_buffer("mean", bank.mean.clone())
        self.register_buffer("deviation", bank.deviation.clone())
        self.filters = nn.Parameter(bank.filters.clone())

    def forward(self, features: Tensor) -> Tensor:
        weights, biases = FilterBank(self.mean, self.deviation, self.filters).folded()
        kernels = weights.unflatten(1, (3, 3, 3)).movedim(-1, 1)
        features = features.contiguous(memory_format=torch.channels_last_3d)
        activations = convolve(features, kernels, biases).relu_()
        return activations.contiguous(memory_format=torch.channels_last_3d)


class Encoder(nn.Module):
    """Layers with max pooling between them."""

    def __init__(self, banks: Iterable[FilterBank]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(bank) for bank in banks)

    @classmethod
    def untrained(cls, widths: Sequence[int]) -> Self:
        """Random filters of unit norm, and no normalisation."""
        return cls(
            FilterBank(
                torch.zeros(inputs),
                torch.ones(inputs),
                normalize(torch.randn(width, TAPS * inputs)),
            )
            for inputs, width in pairwise([1, *widths])
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        """Each layer's activations, before pooling, of an image (B, 1, X, Y, Z)."""
        outputs: list[Tensor] = []
        for layer in self.layers:
            outputs.append(layer(pool(outputs[-1]) if outputs else image))
        return outputs


def pool(activations: Tensor) -> Tensor:
    return max_pool3d(activations, 2, ceil_mode=True)
