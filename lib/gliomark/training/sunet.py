"""The sU-Net's recipe, in each of its regimes."""

import hashlib
from collections.abc import Iterator

import torch

from gliomark.cases.case import Case
from gliomark.cases.sequences import Sequence
from gliomark.errors import ConflictError
from gliomark.flim.gallery import ENCODED, Design, Gallery, Marked
from gliomark.marks.regions import TISSUES, Region
from gliomark.marks.scribbles import Scribbles
from gliomark.networks.device import best_device
from gliomark.networks.model import Model
from gliomark.networks.sunet import DirectSUNet, Encoded, SUNet
from gliomark.training.direct import solve_decoder
from gliomark.training.engine import Batch, Stage
from gliomark.training.examples import Example
from gliomark.training.losses import cross_entropy_and_dice
from gliomark.training.options import SUNetOptions
from gliomark.training.patches import Sampler
from gliomark.training.recipe import Cohort, Recipe
from gliomark.training.volumes import Volume
from gliomark.workspace.annotations import Tag

DESIGNS = {
    "default": Design(),
    "paper": Design(scale=1, reductions=("selection", "pca", "pca")),
}
FLIM_CASES = 8
_RATE, _PAPER_EPOCHS = 2.5e-3, 100
_PAPER_CAPACITY = 13  # A step on a whole volume leaves room for no more.


def scribbled(cohort: Cohort) -> list[tuple[Case, Scribbles]]:
    """The cases that filters are estimated from."""

    def strokes_of(example: Example) -> tuple[Case, Scribbles] | None:
        usable = example.marks.scribbles.tumour and set(ENCODED) & set(example.case.sequences)
        return (example.case, example.marks.scribbles) if usable else None

    need = (
        "saved scribbles in the tumour, on a FLAIR or T1ce scan. FLIM makes its filters from them"
    )
    found = cohort.pool(
        strokes_of, need, cohort.having(Tag.SCRIBBLES)[:FLIM_CASES], share=False
    ).fill()
    return sorted(found, key=lambda item: item[0].id)


def marked_images(cases: list[tuple[Case, Scribbles]]) -> list[Marked]:
    return [image for case, strokes in cases for image in Marked.all_of(case, strokes)]


class SUNetRecipe(Recipe[SUNetOptions]):
    network: Encoded

    def __init__(self, cohort: Cohort, options: SUNetOptions, start: Model | None) -> None:
        self._cohort, self._options = cohort, options
        self._paper = options.preset == "paper"
        self.seconds_per_case = 4 if self._paper else 0.8
        origin = self._origin()
        if (
            start
            and (options.start == "transfer" or start.network.settings["origin"] == origin)
            and self._trains
        ):
            if not isinstance(start.network, SUNet):
                raise ConflictError(f"{start.version} has no decoder that can be trained further.")
            self.network, self.tissues, self.start = start.network, start.tissues, start
        else:
            self._build(origin)
        self.network.to(best_device(), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.network.encoders.requires_grad_(options.regime in ("backpropagation", "ms-flim-tuned"))

    @property
    def _trains(self) -> bool:
        return self._options.regime != "no-backpropagation"

    def stages(self) -> Iterator[Stage]:
        if not self._trains:
            return
        cohort, optimiser = self._cohort, torch.optim.Adam(self.network.parameters(), fused=True)
        if self._paper:
            labelled = cohort.having(Tag.FINAL)
            cases = cohort.pool(
                lambda e: self._whole(e) if self._usable(e) else None,
                "a final label",
                labelled,
                capacity=_PAPER_CAPACITY,
            )
            steps = _PAPER_EPOCHS * len(labelled)
            yield Stage(
                "volumes",
                lambda: cases.draw(1)[0],
                cross_entropy_and_dice,
                optimiser,
                _linear_decay,
                steps=steps,
            )
        else:
            volumes = cohort.pool(
                lambda e: Volume.of(e.case, e.target, best_device()) if self._usable(e) else None,
                "FLAIR or T1ce",
            )
            scale = self.network.settings["scale"]
            count = 16 if best_device().type == "cuda" else 4
            sampler = Sampler(volumes, cohort.rng, count, 32, scale)
            yield Stage(
                "patches",
                sampler.batch,
                cross_entropy_and_dice,
                optimiser,
                _linear_decay,
                settled=0.8,
            )

    def _build(self, origin: str) -> None:
        regime, design = self._options.regime, DESIGNS[self._options.preset]
        self.tissues = False
        if regime == "backpropagation":
            self.network = SUNet(
                {s.value: design.widths for s in ENCODED}, design.scale, origin, not self._paper
            )
            return
        gallery = self._chosen_gallery()
        cases = scribbled(self._cohort) if gallery is None or not self._trains else []
        if gallery is None:
            changes: dict[str, object] = {"seed": self._options.seed}
            if regime == "flim":
                changes |= {"runs": design.runs[-1:], "reductions": ("pca",) * 3}
            gallery = Gallery.estimate(marked_images(cases), design.model_copy(update=changes))
        widths = {
            s.value: [len(layer.selected) for layer in layers]
            for s, layers in gallery.layers.items()
        }
        self.network = (SUNet if self._trains else DirectSUNet)(
            widths, gallery.design.scale, origin, not self._paper
        )
        for name in widths:
            self.network.encoders[name] = gallery.encoder(Sequence(name))
        if isinstance(self.network, DirectSUNet):
            solve_decoder(self.network.eval(), cases, self._cohort.rng)
            self.tissues = len({r for _, strokes in cases for r in strokes.of(TISSUES).regions}) > 1

    def _chosen_gallery(self) -> Gallery | None:
        """The saved candidates, if the user has selected among them or set their runs."""
        newest = self._cohort.workspace.galleries.newest()
        if newest is None or self._options.regime == "flim" or self._options.filters == "automatic":
            return None
        gallery, design = newest[1], DESIGNS[self._options.preset]
        if not gallery.overruled and gallery.design.runs == design.runs:
            return None
        if gallery.design.scale != design.scale:
            raise ConflictError(
                "The saved filters were estimated for the other preset. Estimate them for "
                f"{self._options.preset}, or train with filters=automatic."
            )
        return gallery

    def _origin(self) -> str:
        workspace, options = self._cohort.workspace, self._options
        sources: list[object] = [options.preset, options.regime]
        if options.regime != "backpropagation":
            newest = workspace.galleries.newest()
            scribbled_cases = self._cohort.having(Tag.SCRIBBLES)[:FLIM_CASES]
            sources += [options.filters, newest and newest[0]]
            sources += [
                (name, len(workspace.history(name, Tag.SCRIBBLES))) for name in scribbled_cases
            ]
        return hashlib.sha256(repr(sources).encode()).hexdigest()[:16]

    def _usable(self, example: Example) -> bool:
        usable = self.network.reads(example.case)
        self.tissues |= usable and example.tissues
        return usable

    def _whole(self, example: Example) -> Batch:
        image, scale = self.network.padded(example.case), self.network.settings["scale"]
        target = torch.full(image.shape[1:], Region.BACKGROUND, dtype=torch.uint8)
        known = torch.from_numpy(example.target.codes[::scale, ::scale, ::scale])
        target[tuple(map(slice, known.shape))] = known
        return image[None], target[None]


def _linear_decay(done: float) -> float:
    return _RATE * (1 - done)
