"""An sU-Net decoder from scribbles alone, with no backpropagation.

Prototypes come from clustering, as FLIM's filters do. The last layer is a logistic regression,
solved by Newton's method. Strokes show little of a healthy brain, so the solution is repeated with
more samples: what it finds apart from the marked lesion is taken as healthy, and the inside of
what it finds at the strokes as tumour.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.flim.clustering import cluster_centres
from gliomark.marks.regions import TISSUES, Region
from gliomark.marks.scribbles import Scribbles
from gliomark.networks.device import mixed_precision
from gliomark.networks.sunet import DirectSUNet
from gliomark.segmentation.masks import choose, dilate, distance_to, erode, mask_of, parts_touching

_SAMPLES, _ROUNDS, _FAR_MM = 500, 2, 25
_RIDGE = 1e-3
_NEVER = -30.0


@dataclass(frozen=True, eq=False)
class _Scribbled:
    """A case on a 4 mm lattice, and at its strokes."""

    head: Array
    columns: Tensor
    """(N, C) for the true voxels of `head`."""
    distance: Array
    """(N,) from the tumour strokes, in mm."""
    seeds: Array
    marked: Tensor
    regions: Array


@torch.no_grad()
def solve_decoder(
    network: DirectSUNet, cases: list[tuple[Case, Scribbles]], rng: np.random.Generator
) -> None:
    held = [_read(network, case, strokes, rng) for case, strokes in cases]
    marked, regions = torch.cat([c.marked for c in held]), np.concatenate([c.regions for c in held])
    variance, mean = torch.var_mean(marked, dim=0)
    network.standardise.running_mean, network.standardise.running_var = mean, variance + 1e-2

    def pick(case: _Scribbled, mask: Array, count: int = _SAMPLES) -> Tensor:
        return case.columns[choose(np.flatnonzero(mask), count, rng)].float()

    is_healthy = regions == Region.BACKGROUND
    tumour = [marked[~is_healthy]]
    healthy = [marked[is_healthy], *(pick(c, c.distance > _FAR_MM, 3 * _SAMPLES) for c in held)]
    kinds = [network.standardise(torch.cat(rows)[::3]) for rows in (tumour, healthy)]
    centres = cluster_centres(kinds, network.PROTOTYPES // 2)
    prototypes = normalize(torch.cat(centres))
    network.prototypes.weight.zero_()[: len(prototypes)] = prototypes

    def solve(row: int, yes: Tensor, no: Tensor) -> None:
        weights = _logistic(network.features(yes), network.features(no))
        network.head.weight[row], network.head.bias[row] = weights[:-1], weights[-1]

    for _ in range(_ROUNDS):
        solve(0, torch.cat(tumour), torch.cat(healthy))
        for case in held:
            likely = np.zeros_like(case.head)
            likely[case.head] = network.head(network.features(case.columns.float()))[:, 0] > 0
            lesion = parts_touching(erode(likely) | case.seeds, case.seeds)
            tumour.append(pick(case, lesion[case.head]))
            healthy.append(pick(case, (likely & ~dilate(lesion, 3))[case.head]))
    solve(0, torch.cat(tumour), torch.cat(healthy))

    for tissue in TISSUES:
        others = np.isin(regions, TISSUES) & (regions != tissue)
        if (regions == tissue).any() and others.any():
            solve(tissue, marked[regions == tissue], marked[others])
        else:
            network.head.weight[tissue], network.head.bias[tissue] = (
                0,
                0 if not others.any() else _NEVER,
            )


def _read(
    network: DirectSUNet, case: Case, strokes: Scribbles, rng: np.random.Generator
) -> _Scribbled:
    scale = network.settings["scale"]
    with mixed_precision(network.device):
        columns = network.columns(network.padded(case)[None])[0]
    lattice = (slice(None, None, 4),) * 3
    head, grid = case.head[lattice], case.working.crop(lattice)
    indices = np.argwhere(head)
    strokes = strokes[case.in_head(strokes.points)]
    strokes = strokes[choose(np.arange(len(strokes)), 3 * _SAMPLES, rng)]
    return _Scribbled(
        head,
        columns[*(indices * 4 // scale).T],
        distance_to(strokes.tumour.points, grid.to_world(indices)),
        mask_of(grid.nearest(strokes.tumour.points)[0], head.shape),
        columns[*(case.voxels_at(strokes.points) // scale).T].float(),
        strokes.regions,
    )


def _logistic(yes: Tensor, no: Tensor) -> Tensor:
    """Weights (F + 1,), the bias last, of a ridge logistic regression on samples (N, F)."""
    features = torch.nn.functional.pad(torch.cat([yes, no]), (0, 1), value=1)
    target = (torch.arange(len(features)) < len(yes)).float()
    ridge = _RIDGE * len(features) * torch.eye(features.shape[1])
    weights = torch.zeros(features.shape[1])
    for _ in range(8):
        p = (features @ weights).sigmoid()
        curvature = features.T @ (features * (p * (1 - p))[:, None]) + ridge
        weights -= torch.linalg.solve(curvature, features.T @ (p - target) + ridge @ weights)
    return weights
