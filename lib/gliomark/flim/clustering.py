"""K-means for many small sets of patches at once."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_ITERATIONS = 10


def cluster_centres(sets: Sequence[Tensor], count: int, seed: int = 0) -> list[Tensor]:
    """At most `count` centres (K, D) for each set of points (N, D).

    Sets of about one size are clustered together: one at a time, as scikit-learn would, most of
    the time goes to starting each step.
    """
    centres, generator = list(sets), torch.Generator().manual_seed(seed)
    large = sorted((len(points), n) for n, points in enumerate(sets) if len(points) > count)
    for _, group in groupby(large, lambda entry: entry[0].bit_length() // 2):
        lengths, numbers = zip(*group, strict=True)
        points = pad_sequence([sets[number] for number in numbers], batch_first=True)
        real = torch.arange(points.shape[1]) < torch.tensor(lengths)[:, None]
        found, used = _lloyd(points, real, _seeds(points, real, count, generator))
        for number, own, kept in zip(numbers, found, used, strict=True):
            centres[number] = own[kept]
    return centres


def _seeds(points: Tensor, real: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """k-means++: (B, K, D) of the `real` (B, N) points, each drawn by its squared distance."""
    rows, squares = torch.arange(len(points)), points.square().sum(2)
    weights, picks = real * 1e12, []
    for clocks in torch.rand(count, *real.shape, generator=generator).log_().neg_():
        picks.append(pick := (weights / clocks.add_(1e-9)).argmax(1))
        apart = torch.baddbmm(squares[:, None], points[rows, pick, None], points.mT, alpha=-2)[:, 0]
        weights = torch.minimum(weights, apart.add_(squares[rows, pick, None]).clamp_(min=0))
    return points[rows[:, None], torch.stack(picks, 1)]


def _lloyd(points: Tensor, real: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The centres (B, K, D), and which (B, K) have any point."""
    used, before = torch.ones(centres.shape[:2], dtype=torch.bool), torch.empty(0)
    for _ in range(_ITERATIONS):
        squares = centres.square().sum(2).masked_fill_(~used, torch.inf)
        apart = torch.baddbmm(squares[:, None], points, centres.mT, alpha=-2)
        nearest = apart.argmin(2, keepdim=True)
        if nearest.equal(before):
            break
        members, before = apart.zero_().scatter_(2, nearest, real[..., None].float()), nearest
        sizes = members.sum(1)
        centres, used = members.mT @ points / sizes.clamp(min=1)[..., None], sizes > 0
    return centres, used
