"""Grow one lesion's marks into its whole extent, with no trained model.

A perceptron learns tumour from healthy tissue at the marks. Its verdict on a 2 mm lattice, plus
the prior, gives a first outline. That outline supplies samples in 3D for the next round, and the
last round's border is redrawn at 1 mm.
"""

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, bounding_box, indices_of, repeated
from gliomark.cases.separable import doubled, smooth
from gliomark.cases.sequences import Sequence
from gliomark.segmentation.appearance import Appearance
from gliomark.segmentation.lesions import Lesion
from gliomark.segmentation.masks import (
    LATTICE,
    THINNING,
    choose,
    dilate,
    erode,
    fill_holes,
    mask_of,
    parts_touching,
    sketched,
    thinned,
)
from gliomark.segmentation.perceptron import Perceptron

_SAMPLES = 600
# In log-odds. Capping the verdict on looks lets the prior always win, far enough from the marks.
_SUREST, _FAR = 3.5, -1.5
# FLAIR above normal brain, in robust standard deviations.
_BRIGHT, _BRIGHT_ODDS = 1.7, 1.5

type Samples = list[tuple[Tensor, float]]
"""Groups of features (N, F), each with the weight of the group as a whole."""


class Extent:
    """Finds a lesion: `mask` is its voxels within `box` of the working grid."""

    def __init__(
        self, case: Case, look: Appearance, lesion: Lesion, healthy: Array, *, solid: bool
    ) -> None:
        """`healthy` (N, 3) are the world positions of background strokes."""
        self._case, self._look, self._solid = case, look, solid
        self._rng = np.random.default_rng(0)
        self.box: Box = case.working.box_around(*lesion.reach())
        self._corner = np.array([part.start for part in self.box])
        self._lattice = case.working.crop(self.box).crop(LATTICE)
        self._head = case.head[self.box][LATTICE]
        self._marks = sketched(lesion.prior, self._lattice)
        self._prior = np.where(self._head, self._marks + lesion.verdict(self._lattice), 0)

        inside = lesion.inside()
        self._seeds = mask_of(self._lattice.nearest(inside)[0], self._head.shape)
        bright = (
            self._bright_surroundings()
            if solid and lesion.open_ended
            else np.zeros_like(self._head)
        )
        self._prior[bright] += _BRIGHT_ODDS
        self._bright, self._lesion = bright, lesion
        # Elsewhere, no likeness could outweigh the prior.
        self._open = self._head & (self._prior > -_SUREST)
        self._features = look.features(2 * indices_of(self._open) + self._corner)
        # A fit that is refitted to its own outline needs to be steadier, or its noise would grow.
        self._perceptron = Perceptron(self._features.shape[1], 2, 1024 if lesion.rounds else 256)
        far = self._sample_far()
        tumour = [(self._sample(inside), 1.0), (self._sample_lattice(bright), 1.0)]
        marked = [(self._sample(lesion.outside()), 1.0), (self._sample(healthy), 1.0)]

        self._fit(tumour, [*marked, (far, 0.3)], steps=50)
        coarse, scores = self._outline()
        for _ in range(lesion.rounds):
            margin = dilate(coarse, 2)
            near = dilate(margin, 4)
            self._fit(
                [*tumour, (self._sample_lattice(erode(coarse)), 1.0)],
                [*marked, (far, 1.0), (self._sample_lattice(near & ~margin), 3.0)],
                steps=25,
            )
            coarse, scores = self._outline()
        self.mask = self._refine(coarse, scores)

    def resemblance(self, features: Tensor) -> Array:
        """The log-odds (N,) that voxels are tumour, from their looks alone."""
        scores = self._perceptron.scores(features)
        return np.asarray((scores[1] - scores[0]).clip(-_SUREST, _SUREST))

    def _bright_surroundings(self) -> Array:
        """What is clearly bright on FLAIR and joined to the marks, where they allow tumour."""
        flair = self._case.image[self.box][LATTICE][..., Sequence.FLAIR.channel]
        bright = (smooth(flair, 0.6) > _BRIGHT) & (self._prior > _FAR)
        return dilate(parts_touching(erode(bright), dilate(self._seeds, 3)), within=bright)

    def _sample(self, points: Array) -> Tensor:
        return self._look.features(choose(self._case.voxels_at(points), _SAMPLES, self._rng))

    def _sample_far(self) -> Tensor:
        """From anywhere in the head where the prior is against tumour."""
        head = self._case.head
        indices = self._rng.integers(head.shape, size=(3 * _SAMPLES, 3))
        indices = indices[head[*indices.T]]
        cells, near = self._lattice.nearest(self._case.working.to_world(indices))
        near[near] = self._prior[*cells.T] >= _FAR
        return self._look.features(indices[~near][:_SAMPLES])

    def _sample_lattice(self, mask: Array) -> Tensor:
        indices = choose(indices_of(mask & self._head), _SAMPLES, self._rng)
        return self._look.features(2 * indices + self._corner)

    def _fit(self, tumour: Samples, healthy: Samples, steps: int) -> None:
        features, classes, weights = [], [], []
        for kind, groups in enumerate((healthy, tumour)):
            # A group of a few voxels, such as one click, must not outweigh a whole ellipse.
            shares = [weight * min(len(rows) / 50, 1) for rows, weight in groups]
            for (rows, _), share in zip(groups, shares, strict=True):
                features.append(rows)
                classes += [kind] * len(rows)
                weights += [share / sum(shares) / len(rows)] * len(rows) if share else []
        self._perceptron.fit(
            torch.cat(features), np.array(classes), np.array(weights), steps, decay=5e-3
        )

    def _outline(self) -> tuple[Array, Array]:
        """The lesion on the lattice, and the log-odds there."""
        head = self._head
        scores = self._prior.copy()
        scores[self._open] += self.resemblance(self._features)
        scores = smooth(scores, 0.6)
        likely = (scores > 0) & head
        if not self._solid:
            return parts_touching(likely, self._seeds), scores
        # Eroding first cuts the thin bridges by which a lesion leaks into cortex or ventricle wall.
        core = parts_touching(erode(likely | ~head) & likely, self._seeds)
        if not core.any():
            core = parts_touching(likely, self._seeds)
        return fill_holes(dilate(core, 3, within=likely)), scores

    def _refine(self, coarse: Array, scores: Array) -> Array:
        """Narrows `box` to the outline, and gives its voxels there."""
        near = dilate(coarse, 2)
        part = bounding_box(near)
        deep = erode(coarse, 1 if self._solid else 3)[part]
        self.box = tuple(
            slice(whole.start + 2 * cells.start, min(whole.start + 2 * cells.stop, whole.stop))
            for whole, cells in zip(self.box, part, strict=True)
        )
        head = self._case.head[self.box]
        if not head.size:
            return head

        scores = np.where(coarse, np.maximum(scores, 0.1), np.where(scores > 0, -1, scores))
        scores += self._marks + _BRIGHT_ODDS * self._bright + self._lesion.rim_odds
        others = doubled(scores[part], head.shape)
        others += self._lesion.verdict(self._case.working.crop(self.box))
        inner, border = (repeated(mask, head.shape) & head for mask in (deep, near[part] & ~deep))
        # A voxel's own looks are asked only where they could turn the verdict.
        doubtful = border & (np.abs(others) < _SUREST)
        asked = thinned(doubtful)
        own = np.copysign(np.float32(_SUREST), others) * ~doubtful
        indices = indices_of(asked) + [part.start for part in self.box]
        own[asked] = THINNING * self.resemblance(self._look.features(indices))
        return np.asarray(inner | (border & (smooth(others + own, 0.7) > 0)))
