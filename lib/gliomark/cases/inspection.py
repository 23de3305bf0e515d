"""Notice scans that were never prepared: they show a skull, or their sequences don't line up.

Both take `Case.image`: (X, Y, Z, 4), normalised, in RAS order at about 1 mm.
"""

from functools import reduce

import numpy as np

from gliomark.cases.geometry import Array
from gliomark.cases.sequences import Sequence

_LARGEST_BRAIN_ML = 2400
_DEPTH_MM = 36
# In robust standard deviations. Fluid round a brain gives up to 0.65, and bone 1.3 or more.
_SKULL_DIP = 1.05
_POINTS, _SHIFT_MM = 4000, 6
# Registered sequences mostly score 0.05 to 0.3, and those that are 5 mm apart about zero.
_AGREES = 0.03


def shows_skull(image: Array, head: Array) -> bool:
    """Whether the head is larger than any brain, or has dark bone under a brighter scalp."""
    return bool(8 * head[::2, ::2, ::2].sum() > 1000 * _LARGEST_BRAIN_ML) or (
        skull_dip(image, head) > _SKULL_DIP
    )


def skull_dip(image: Array, head: Array) -> float:
    """On the way in from the head's sides, how far the brightness sinks before it recovers."""
    upper = (slice(None), slice(None, None, 3), slice(head.shape[2] // 2, None, 3))
    inside = head[upper]
    first, last = inside.argmax(0), len(inside) - 1 - inside[::-1].argmax(0)
    widths = (last - first) * inside.any(0)
    # The longest rows meet the surface squarely.
    y, z = np.nonzero(widths >= max(0.85 * widths.max(), 2 * _DEPTH_MM))
    if not len(y):
        return 0
    depth = np.arange(_DEPTH_MM)[:, None]
    rays = [image[upper][x, y, z] for x in (first[y, z] + depth, last[y, z] - depth)]
    profile = np.median(np.concatenate(rays, axis=1).astype(np.float32), axis=1)
    brain = np.median(profile[-10:], axis=0)
    return float((np.minimum(np.maximum.accumulate(profile), brain) - profile)[4:].max())


def misplaced(image: Array) -> tuple[Sequence, Sequence] | None:
    """A sequence, and another whose edges match neither it nor any that is lined up with it."""
    scores = edge_agreement(image)
    linked = list(scores)[:1]
    for first in linked:
        linked += [s for s, score in scores[first].items() if score > _AGREES and s not in linked]
    return next(((linked[0], s) for s in scores if s not in linked), None)


def edge_agreement(image: Array) -> dict[Sequence, dict[Sequence, float]]:
    """How much more nearly parallel two sequences' edges are than after a shift of one."""
    size = np.array(image.shape[:3])
    points = np.random.default_rng(0).integers(size, size=(3 * _POINTS, 3))
    values = image[*points.T].astype(np.float32)
    air = values.min(axis=0)
    present = [sequence for sequence in Sequence if np.ptp(values[:, sequence.channel])]
    if len(present) < 2:
        return {}
    points = points[(values > air).any(axis=1)][:_POINTS]
    ways = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    shifts = np.concatenate([[(0, 0, 0)], _SHIFT_MM * ways])
    # The corners of a 4 mm cube give an edge's direction with half the noise of its faces.
    corners = 2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1
    offsets = (2 * corners + shifts[:, None]).T[:, :, :, None]
    places = np.ravel_multi_index(tuple(offsets + points.T[:, None, None]), size, mode="clip")
    # (shift, point, corner, sequence)
    around = image.reshape(-1, 4).take(places.transpose(1, 2, 0), axis=0).astype(np.float32)
    edges = corners.T.astype(np.float32) @ around
    strengths = np.linalg.norm(edges, axis=2)
    # The brain's outline is left out, since one mask may have been cut from all the sequences.
    usable = reduce(np.minimum, np.moveaxis(around, 2, 0)) > air
    edges /= np.hypot(strengths, np.median(strengths[0], axis=0) + 1e-6)[:, :, None]

    def agreement(a: int, b: int) -> float:
        both = usable[0, :, a] & usable[..., b]
        parallel = (edges[0, ..., a] * edges[..., b]).sum(axis=2) ** 2
        chance = (edges[0, ..., a] ** 2).sum(axis=1) * (edges[..., b] ** 2).sum(axis=2)
        scores = (parallel * both).sum(axis=1) / ((chance * both).sum(axis=1) + 1e-9)
        return float(scores[0] - scores[1:].mean())

    return {a: {b: agreement(a.channel, b.channel) for b in present if b != a} for a in present}
