"""Choose, from many candidate filters, a few that between them answer to every marked region."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gliomark.cases.geometry import Array


def separations(activations: Tensor, markers: Array, regions: Array) -> tuple[Tensor, Array]:
    """For one image's activations (N, F): how much more each filter answers to each marker than to
    the strokes of other regions, as a signed Fisher ratio (F, M), and each marker's region (M,).
    """
    numbers, first = np.unique(markers, return_index=True)
    floor = 0.1 * activations.std(0, correction=0) + 1e-6
    own, own_spread = _moments(activations, markers == numbers[:, None])
    rest, rest_spread = _moments(activations, regions != regions[first][:, None])
    return ((own - rest) / (own_spread + rest_spread + floor)).T, regions[first]


def _moments(activations: Tensor, members: Array) -> tuple[Tensor, Tensor]:
    """The means and deviations (M, F) of the rows that each set (M, N) has. Zero if it has none."""
    shares = normalize(torch.from_numpy(members).float(), p=1)
    means = shares @ activations
    return means, (shares @ activations.square() - means.square()).clamp_(min=0).sqrt_()


def select_covering(
    separation: Tensor, regions: Array, activations: Tensor, count: int
) -> list[int]:
    """At most `count` filters, from separations (F, M) of markers with these regions (M,).

    Each pick is the one that helps most where markers are worst served, discounted by how much its
    activations (N, F) repeat an earlier pick's. Each region weighs the same, whatever its size.
    """
    served = separation.clamp(min=0) / separation.amax(0).clamp(min=1e-6)
    weights = torch.from_numpy(1 / np.bincount(regions)[regions]).float()
    centred = normalize(activations - activations.mean(0), dim=0)
    best, repeats = torch.zeros(served.shape[1]), torch.zeros(len(served))
    chosen: list[int] = []
    for _ in range(min(count, len(served))):
        shortfall = (1 - torch.maximum(served, best)).square()
        gain = ((1 - best).square() - shortfall + 0.02 * served) @ weights
        value = gain * (1.001 - repeats)
        value[chosen] = -1
        chosen.append(int(value.argmax()))
        best = torch.maximum(best, served[chosen[-1]])
        repeats = torch.maximum(repeats, (centred.T @ centred[:, chosen[-1]]).square())
    return chosen
