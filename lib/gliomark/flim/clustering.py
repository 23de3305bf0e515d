"""K-means for many small sets of patches."""

import torch
from sklearn.cluster import kmeans_plusplus
from torch import Tensor

_ITERATIONS = 10


def cluster_centres(points: Tensor, count: int, seed: int = 0) -> Tensor:
    """At most `count` centres (K, D) of points (N, D).

    Lloyd's steps run in torch: on sets this small, scikit-learn's `KMeans` spends most of its
    time waking a second pool of threads.
    """
    if len(points) <= count:
        return points
    centres = torch.from_numpy(kmeans_plusplus(points.numpy(), count, random_state=seed)[0])
    for _ in range(_ITERATIONS):
        nearest = (centres.square().sum(1) - 2 * points @ centres.T).argmin(1)
        sizes = nearest.bincount(minlength=len(centres))
        sums = points.new_zeros(centres.shape).index_add_(0, nearest, points)
        centres = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres
