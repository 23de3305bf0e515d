"""A FLIM encoder from eight scribbled cases, against the same steps written with scikit-learn."""

import time
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from torch.nn.functional import avg_pool3d, conv3d, max_pool3d

import gliomark
from benchmarks import data
from benchmarks.peers.table import row
from gliomark.cases.geometry import Array
from gliomark.flim.gallery import ENCODED, Design, Gallery, Marked

_DESIGN = Design(reductions=("pca",) * 3)


def compare(_: Path) -> None:
    """In Python, from scans that are in memory: both encoders, three layers each."""
    images = [
        image
        for name in data.split()["train"][:8]
        for image in Marked.all_of(
            gliomark.load_case(data.DATA / "brats" / name),
            gliomark.load_scribbles(data.scribbles(name)),
        )
    ]
    for by, estimate in (
        ("gliomark", lambda: Gallery.estimate(images, _DESIGN)),
        (
            "scikit-learn",
            lambda: [_direct([i for i in images if i.sequence is s]) for s in ENCODED],
        ),
    ):
        times = []
        for _repeat in range(3):
            began = time.perf_counter()
            estimate()
            times.append((time.perf_counter() - began, None))
        row("FLIM encoders from eight cases", by, times)


def _direct(images: list[Marked]) -> list[Array]:
    inputs = [avg_pool3d(image.image.float(), _DESIGN.scale, ceil_mode=True) for image in images]
    banks = []
    for depth, width in enumerate(_DESIGN.widths):
        marked = []
        for image, features in zip(images, inputs, strict=True):
            places = image.indices // (_DESIGN.scale * 2**depth)
            rows = np.unique(np.column_stack([places, image.strokes.markers]), axis=0)
            padded = np.pad(features[0].numpy(), [(0, 0), *[(1, 1)] * 3], "edge")
            windows = sliding_window_view(padded, (3, 3, 3), (1, 2, 3))
            marked.append((np.moveaxis(windows[:, *rows[:, :3].T], 0, -1), rows[:, 3]))
        middles = np.concatenate([patches[:, 1, 1, 1] for patches, _ in marked])
        mean, deviation = middles.mean(0), middles.std(0) + 0.01
        filters = []
        for per_marker, per_image in [_DESIGN.deeper_run] if depth else _DESIGN.runs:
            for patches, markers in marked:
                vectors = ((patches - mean) / deviation).reshape(len(patches), -1)
                centres = [_centres(vectors[markers == m], per_marker) for m in np.unique(markers)]
                filters.append(normalize(_centres(normalize(np.concatenate(centres)), per_image)))
        banks.append(bank := PCA(width).fit(np.concatenate(filters)).components_)
        if depth + 1 < len(_DESIGN.widths):
            kernels = torch.from_numpy(bank).view(width, 3, 3, 3, -1).movedim(-1, 1)
            shift, scale = (torch.from_numpy(v)[:, None, None, None] for v in (mean, deviation))
            outputs = (conv3d((x - shift) / scale, kernels, padding=1).relu() for x in inputs)
            inputs = [max_pool3d(x, 2, ceil_mode=True) for x in outputs]
    return banks


def _centres(points: Array, count: int) -> Array:
    if len(points) <= count:
        return points
    return np.asarray(KMeans(count, random_state=0).fit(points).cluster_centers_)
