"""Candidate filters for each layer of each encoder, and which of them are in use."""

from collections import abc
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.cases.separable import averaged
from gliomark.cases.sequences import Sequence
from gliomark.errors import ConflictError, InputError, NotFoundError
from gliomark.flim.encoder import LAYERS, Encoder, Layer, pool
from gliomark.flim.filters import FilterBank, MarkedPatches
from gliomark.flim.patches import Patches
from gliomark.flim.selection import select_covering, separations
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles

ENCODED = (Sequence.FLAIR, Sequence.T1CE)
_MARKERS, _PATCHES = 60, 3000

type Count = Annotated[int, Field(ge=1, le=100)]
type Reduction = Literal["selection", "pca"]


class Design(BaseModel, frozen=True):
    """How candidates are made, and how each layer's are reduced to its width."""

    runs: Annotated[tuple[tuple[Count, Count], ...], Field(min_length=1, max_length=8)] = (
        (10, 5),
        (10, 50),
    )
    """The first layer's (N1, N2): clusters for each marker, then for each image."""
    deeper_run: tuple[Count, Count] = (5, 20)
    widths: tuple[int, ...] = (16, 16, 32)
    reductions: tuple[Reduction, ...] = ("selection", "selection", "selection")
    scale: int = 2
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Marked:
    """One sequence of a scribbled case, cropped to its strokes."""

    case_id: str
    sequence: Sequence
    image: Tensor
    """(1, 1, X, Y, Z), at 1 mm."""
    indices: Array
    strokes: Scribbles

    @classmethod
    def all_of(cls, case: Case, strokes: Scribbles) -> list[Self]:
        strokes = strokes[case.working.nearest(strokes.points)[1]]
        strokes = strokes[
            np.isin(strokes.markers, np.argsort(-np.bincount(strokes.markers))[:_MARKERS])
        ]
        if not strokes:
            return []
        # The margin covers all that the deepest layer sees of a marked voxel's surroundings.
        box = case.working.box_around(strokes.points, 24)
        indices = case.working.crop(box).nearest(strokes.points)[0]
        return [
            cls(
                case.id,
                s,
                torch.tensor(case.image[box][..., s.channel])[None, None],
                indices,
                strokes,
            )
            for s in ENCODED
            if s in case.sequences
        ]


@dataclass(frozen=True, eq=False)
class Candidates:
    """One layer's candidates. Each has a note of where it came from and what it answers to."""

    bank: FilterBank
    notes: list[dict[str, object]]
    automatic: list[int]
    chosen: list[int] | None = None
    """The user's selection, which overrules the automatic one."""

    @property
    def selected(self) -> list[int]:
        return self.chosen or self.automatic


@dataclass(frozen=True, eq=False)
class Gallery:
    design: Design
    cases: list[str]
    layers: dict[Sequence, list[Candidates]]

    @classmethod
    def estimate(cls, images: abc.Sequence[Marked], design: Design) -> Self:
        sequences = [s for s in ENCODED if any(image.sequence is s for image in images)]
        layers = {
            s: _estimate_layers([i for i in images if i.sequence is s], design, [])
            for s in sequences
        }
        return cls(design, sorted({image.case_id for image in images}), layers)

    @property
    def overruled(self) -> bool:
        return any(layer.chosen for layers in self.layers.values() for layer in layers)

    def candidates(self, sequence: Sequence, layer: int) -> Candidates:
        """Layers count from 1."""
        if sequence not in self.layers or not 1 <= layer <= LAYERS:
            raise NotFoundError(f"There are no filters for layer {layer} of {sequence.caption}.")
        return self.layers[sequence][layer - 1]

    def choose(
        self,
        sequence: Sequence,
        layer: int,
        numbers: list[int] | None,
        images: abc.Sequence[Marked],
    ) -> Self:
        """Select filters, or with None go back to the automatic ones. Deeper layers build on this
        one, so they are estimated again.
        """
        changed = replace(self.candidates(sequence, layer), chosen=numbers and sorted(set(numbers)))
        if numbers == []:
            raise InputError("Select at least one filter, or go back to the automatic selection.")
        own = [image for image in images if image.sequence is sequence]
        if not own:
            raise ConflictError(
                f"The cases that the {sequence.caption} filters came from are gone."
            )
        layers = _estimate_layers(own, self.design, [*self.layers[sequence][: layer - 1], changed])
        return replace(self, layers=self.layers | {sequence: layers})

    def encoder(self, sequence: Sequence, layers: int = LAYERS) -> Encoder:
        return Encoder(
            layer.bank.subset(layer.selected) for layer in self.layers[sequence][:layers]
        )


@torch.no_grad()
def _estimate_layers(
    images: list[Marked], design: Design, kept: list[Candidates]
) -> list[Candidates]:
    layers = list(kept)
    inputs = [averaged(image.image[0, 0], design.scale)[None, None] for image in images]
    for depth in range(LAYERS):
        if depth:
            layer = Layer(layers[depth - 1].bank.subset(layers[depth - 1].selected))
            inputs = [pool(layer(features)) for features in inputs]
        if depth == len(layers):
            layers.append(_estimate_layer(images, inputs, design, depth))
    return layers


def _estimate_layer(
    images: list[Marked], inputs: list[Tensor], design: Design, depth: int
) -> Candidates:
    rng = np.random.default_rng(design.seed)
    marked, regions = [], []
    for image, features in zip(images, inputs, strict=True):
        # Strokes are projected onto this layer's grid, where each marker counts a voxel once.
        projected = np.column_stack(
            [image.indices // (design.scale * 2**depth), image.strokes.markers]
        )
        rows = rng.permutation(np.unique(projected @ 1024 ** np.arange(4), return_index=True)[1])[
            :_PATCHES
        ]
        patches = Patches(features[0].movedim(0, -1).numpy()).at(projected[rows, :3])
        marked.append(MarkedPatches(patches, projected[rows, 3]))
        regions.append(image.strokes.regions[rows])

    runs = [design.deeper_run] if depth else design.runs
    banks = [FilterBank.fit(marked, n1, n2, design.seed) for n1, n2 in runs]
    bank = replace(banks[0], filters=torch.cat([bank.filters for bank in banks]))
    notes: list[dict[str, object]] = [
        {"n1": n1, "n2": n2} for (n1, n2), run in zip(runs, banks, strict=True) for _ in run.filters
    ]
    if design.reductions[depth] == "pca":
        bank = bank.principal_components(design.widths[depth])
        notes = [{"component": number + 1} for number in range(len(bank.filters))]

    activations = [bank.transform(image.patches) for image in marked]
    found = [
        separations(a, m.markers, r) for a, m, r in zip(activations, marked, regions, strict=True)
    ]
    separation, kinds = (
        torch.cat([s for s, _ in found], dim=1),
        np.concatenate([r for _, r in found]),
    )
    means = {
        Region(kind).key: separation[:, kinds == kind].mean(1).tolist() for kind in np.unique(kinds)
    }
    for number, note in enumerate(notes):
        note["answers_to"] = {region: round(values[number], 2) for region, values in means.items()}
    return Candidates(
        bank,
        notes,
        sorted(select_covering(separation, kinds, torch.cat(activations), design.widths[depth])),
    )
