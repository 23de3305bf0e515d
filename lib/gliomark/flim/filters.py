"""Estimate a layer's filters from the patches at marked voxels."""

from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gliomark.cases.geometry import Array
from gliomark.flim.clustering import cluster_centres
from gliomark.flim.patches import CENTRE


@dataclass(frozen=True, eq=False)
class MarkedPatches:
    """One image's `patches` (N, 27, C), and the number (N,) of the marker that each lies on."""

    patches: Tensor
    markers: Array

    def by_marker(self, mean: Tensor, deviation: Tensor) -> tuple[Tensor, ...]:
        """Each marker's patches, normalised and flat."""
        order = torch.from_numpy(np.argsort(self.markers, kind="stable"))
        taps = self.patches.shape[1]
        vectors = self.patches.flatten(1).index_select(0, order)
        vectors.sub_(mean.repeat(taps)).div_(deviation.repeat(taps))
        return torch.split(vectors, np.unique(self.markers, return_counts=True)[1].tolist())


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Unit-norm `filters` (F, 27·C), for an input normalised by `mean` and `deviation` (C,)."""

    mean: Tensor
    deviation: Tensor
    filters: Tensor

    @classmethod
    def fit(
        cls, images: list[MarkedPatches], per_marker: int, per_image: int, seed: int = 0
    ) -> Self:
        """Cluster the patches of each marker, then those centres within each image."""
        marked = torch.cat([image.patches[:, CENTRE] for image in images])
        mean, deviation = marked.mean(0), marked.std(0, correction=0) + 0.01
        markers = [image.by_marker(mean, deviation) for image in images]
        found = iter(cluster_centres(list(chain(*markers)), per_marker, seed))
        centres = [normalize(torch.cat(list(islice(found, len(own))))) for own in markers]
        return cls(mean, deviation, normalize(torch.cat(cluster_centres(centres, per_image, seed))))

    def subset(self, numbers: list[int]) -> Self:
        return replace(self, filters=self.filters[numbers])

    def principal_components(self, count: int) -> Self:
        """At most `count` filters that span these. Each points the way of its nearest filter."""
        count = min(count, *self.filters.shape)
        # Not centred: filters act on patches, whose origin marker-based normalisation has set.
        components = torch.linalg.svd(self.filters.T, full_matrices=False)[0].T[:count]
        projections = components @ self.filters.T
        signs = projections.gather(1, projections.abs().argmax(1, keepdim=True)).sign()
        return replace(self, filters=components * torch.where(signs == 0, 1, signs))

    def folded(self) -> tuple[Tensor, Tensor]:
        """Weights (F, 27, C) and biases (F,) that do the normalisation too."""
        weights = self.filters.unflatten(1, (-1, len(self.mean))) / self.deviation
        return weights, -(weights * self.mean).sum((1, 2))

    def transform(self, patches: Tensor) -> Tensor:
        """The activations (N, F) of patches (N, 27, C)."""
        weights, biases = self.folded()
        return torch.addmm(biases, patches.flatten(1), weights.flatten(1).T).relu_()
