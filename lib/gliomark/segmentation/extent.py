"""Grow one lesion's marks into its whole extent, with no trained model.

A perceptron learns tumour from healthy tissue at the marks. Its verdict on a 2 mm lattice, plus
the prior, gives a first outline. That outline supplies samples in 3D for the next round, and the
last round's border is redrawn at 1 mm.
"""

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Box, Grid, resample
from gliomark.cases.sequences import Sequence
from gliomark.segmentation.appearance import Appearance, Perceptron
from gliomark.segmentation.lesions import Lesion
from gliomark.segmentation.masks import (
    choose,
    dilate,
    erode,
    fill_holes,
    indices_of,
    mask_of,
    parts_touching,
    smooth,
)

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
        self._lattice = case.working.crop(self.box).crop((slice(None, None, 2),) * 3)
        self._head = case.head[self.box][::2, ::2, ::2]
        indices = indices_of(self._head)
        self._prior = np.zeros(self._head.shape, np.float32)
        self._prior[self._head] = lesion.prior(self._lattice.to_world(indices))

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
        self._perceptron = Perceptron(self._features.shape[1], 2)
        anywhere = case.working.to_world(
            self._rng.integers(case.head.shape, size=(3 * _SAMPLES, 3))
        )
        far = self._sample(anywhere[lesion.prior(anywhere) < _FAR])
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
        flair = self._case.image[self.box][::2, ::2, ::2, Sequence.FLAIR.channel]
        bright = (smooth(flair.astype(np.float32), 0.6) > _BRIGHT) & (self._prior > _FAR)
        return dilate(parts_touching(erode(bright), dilate(self._seeds, 3)), within=bright)

    def _sample(self, points: Array) -> Tensor:
        return self._look.features(choose(self._case.voxels_at(points), _SAMPLES, self._rng))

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
        grid, head = self._case.working.crop(self.box), self._case.head[self.box]

        def enlarged(array: Array) -> Array:
            doubled = array.repeat(2, 0).repeat(2, 1).repeat(2, 2)
            return doubled[tuple(map(slice, head.shape))]

        scores = np.where(coarse, np.maximum(scores, 0.1), np.where(scores > 0, -1, scores))
        # One more lattice voxel on each far side, so that the last fine voxels have two neighbours.
        lattice = Grid(tuple(size + 1 for size in scores.shape), self._lattice.affine)
        fine = resample(np.pad(scores, (0, 1), "edge"), lattice, grid, linear=True)
        deep = enlarged(erode(coarse, 1 if self._solid else 3)) & head
        border = enlarged(dilate(coarse, 2)) & head & ~deep
        indices = indices_of(border)
        prior = (
            self._lesion.prior(grid.to_world(indices))
            + _BRIGHT_ODDS * self._bright[*(indices // 2).T]
        )
        others = fine[border] + prior
        # A voxel's own looks are asked only where they could turn the verdict.
        own, doubtful = np.sign(others) * _SUREST, np.abs(others) < _SUREST
        own[doubtful] = self.resemblance(self._look.features(indices[doubtful] + self._corner))
        fine[border] = (others + own) / 2
        return np.asarray(deep | (border & (smooth(fine, 0.8) > 0)))
