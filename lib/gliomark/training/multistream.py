"""The multi-stream U-Net's recipe: ellipse labels first, then a few dense ones."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gliomark.cases.sequences import Sequence
from gliomark.errors import ConflictError
from gliomark.marks.regions import Region
from gliomark.networks.device import best_device
from gliomark.networks.model import Model
from gliomark.networks.multistream import MultiStream
from gliomark.training.engine import Batch, Stage
from gliomark.training.examples import Example
from gliomark.training.losses import partial_losses
from gliomark.training.options import MultiStreamOptions
from gliomark.training.pool import CAPACITY, Pool
from gliomark.training.recipe import Cohort, Recipe
from gliomark.training.slices import Slices, augment
from gliomark.workspace.annotations import Tag

NETWORKS: dict[str, dict[str, Any]] = {
    "default": {
        "widths": [16, 16, 32, 64],
        "up_width": 16,
        "scale": 2,
        "views": [0, 1, 2],
        "standardise": False,
    },
    "paper": {
        "widths": [32, 64, 128, 256, 512],
        "up_width": 128,
        "scale": 1,
        "views": [2],
        "standardise": True,
    },
}
_SMALL_SET = 20
_EACH_OF_TWO_POOLS = 20
_PAPER_BATCH, _PAPER_EPOCHS = 16, {"ellipses": 70, "dense": 150}
# The default's share of slices from anywhere in the volume, and of ellipse cases while refining.
_ELSEWHERE, _REHEARSED = 0.7, 0.6


class MultiStreamRecipe(Recipe[MultiStreamOptions]):
    network: MultiStream

    def __init__(self, cohort: Cohort, options: MultiStreamOptions, start: Model | None) -> None:
        self._cohort, self._options, self.tissues = cohort, options, False
        self._paper = options.preset == "paper"
        self.seconds_per_case = 30 if self._paper and best_device().type == "cpu" else 1.5
        wanted = (Sequence.FLAIR, Sequence.T1CE) if options.sequences == "t1ce+flair" else Sequence
        sequences = [
            s.value for s in wanted if any(s in files.scans for files in cohort.cases.values())
        ]
        if not sequences:
            raise ConflictError("No training case has a T1ce or FLAIR scan.")
        settings = NETWORKS[options.preset]
        if (
            start
            and isinstance(start.network, MultiStream)
            and settings.items() <= start.network.settings.items()
        ):
            self.network, self.start = start.network.with_streams(sequences), start
        elif options.start == "transfer":
            raise ConflictError(
                f"The model to transfer was not trained with the {options.preset} preset."
            )
        else:
            self.network = MultiStream(sequences, **settings, symmetry=not self._paper)
        self.network.to(best_device())
        self._optimiser = (
            self._adagrad()
            if self._paper
            else torch.optim.AdamW(self.network.parameters(), fused=True)
        )

    def stages(self) -> Iterator[Stage]:
        cohort, options = self._cohort, self._options
        circled = cohort.having(Tag.ELLIPSES) if options.stages != "dense" else []
        dense = cohort.having(Tag.FINAL) if options.stages != "ellipses" else []
        count = {"auto": 18 if len(cohort.cases) < _SMALL_SET else 9, "nine": 9, "eighteen": 18}[
            options.slices
        ]
        if not circled and not dense:
            raise ConflictError(
                "No training case has what these stages need: saved ellipses or a final label."
            )

        pools: list[Pool[Slices]] = []
        pool = partial(cohort.pool, capacity=_EACH_OF_TWO_POOLS if circled and dense else CAPACITY)
        if circled:
            from_ellipses = partial(
                Slices.from_ellipses, count=count, inner=options.inner, outer=options.outer
            )
            pools.append(pool(self._if_readable(from_ellipses), "usable ellipses", circled))
            if self._paper:
                yield self._paper_stage("ellipses", pools[0], len(circled), 1 / 3 if dense else 1)
            else:
                yield self._default_stage("ellipses", pools[:], last=not dense)
            dense = dense[: options.dense_cases]
        if dense:
            from_label = partial(Slices.from_label, count=count)
            pools.insert(0, pool(self._if_readable(from_label), "a usable final label", dense))
            if self._paper:
                yield self._paper_stage("dense", pools[0], len(dense), 1)
            else:
                yield self._default_stage("dense", pools, last=True)

    def _if_readable(self, cut: Callable[[Example], Slices]) -> Callable[[Example], Slices | None]:
        return lambda example: cut(example) if self.network.reads(example.case) else None

    def _paper_stage(self, name: str, pool: Pool[Slices], cases: int, share: float) -> Stage:
        rng, held = self._cohort.rng, pool.fill()
        codes = np.array([codes for slices in held for _, codes in slices.chosen])
        healthy = int(np.count_nonzero(codes == Region.BACKGROUND))
        weight = healthy / max(int(np.count_nonzero(codes)) - healthy, 1)

        def batch() -> Batch:
            planes = [slices.draw(0, rng) for slices in pool.draw(_PAPER_BATCH)]
            return augment(planes, rng, best_device(), strong=False)

        return Stage(
            name,
            batch,
            lambda logits, target: partial_losses(logits, target, weight)[0],
            self._optimiser,
            lambda _: 1e-3,
            share,
            _PAPER_EPOCHS[name] * math.ceil(cases * len(codes) / len(held) / _PAPER_BATCH),
        )

    def _default_stage(self, name: str, pools: list[Pool[Slices]], *, last: bool) -> Stage:
        """The first pool is this stage's own. A second holds the ellipse cases, to rehearse."""
        rng = self._cohort.rng
        size = 64 if best_device().type == "cuda" else 12
        rehearsed = round(_REHEARSED * size) if len(pools) > 1 else 0

        def batch() -> Batch:
            cases = pools[0].draw(size - rehearsed) + pools[-1].draw(rehearsed)
            return augment(
                [s.draw(_ELSEWHERE, rng) for s in cases], rng, best_device(), strong=True
            )

        # One schedule runs through both stages: warm up, hold, and decay at the very end.
        first, share = len(pools) == 1, 1 if last else 0.6
        peak = 1e-3 if self.start else 2e-3

        def rate(done: float) -> float:
            decay = (1.5 if first else 1) * (1 - done) if last else 1
            return peak * min(0.1 + done / 0.05 if first else 1, 1, decay)

        return Stage(
            name,
            batch,
            _default_loss,
            self._optimiser,
            rate,
            share,
            settled=0.6 if last else math.inf,
        )

    def _adagrad(self) -> torch.optim.Optimizer:
        """As in Keras: the accumulator starts at 0.1, and an L2 of 0.001 is a decay of 0.002."""
        kernels = [p for p in self.network.streams.parameters() if p.ndim > 1]
        rest = [p for p in self.network.parameters() if not any(p is kernel for kernel in kernels)]
        groups: list[dict[str, Any]] = [{"params": kernels, "weight_decay": 2e-3}, {"params": rest}]
        return torch.optim.Adagrad(groups, lr=1e-3, initial_accumulator_value=0.1, eps=1e-7)


def _default_loss(logits: Tensor, target: Tensor) -> Tensor:
    return torch.stack(partial_losses(logits, target, tumour_weight=1.5)).mean()
