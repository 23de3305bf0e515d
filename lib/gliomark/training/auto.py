"""The automatic model's recipe: 3D patches from any mix of marks and labels.

Marks are simulated on the targets as it trains, so that the network goes on following them.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy

from gliomark.networks.device import best_device
from gliomark.networks.model import Model
from gliomark.networks.promptable import Promptable
from gliomark.networks.starter import load_starter
from gliomark.training.engine import Stage
from gliomark.training.examples import Example
from gliomark.training.losses import cross_entropy_and_dice
from gliomark.training.optimiser import KernelMuon
from gliomark.training.options import Options
from gliomark.training.patches import Sampler
from gliomark.training.recipe import Cohort, Recipe
from gliomark.training.replay import replaying
from gliomark.training.volumes import Volume

GPU_PATCHES, CPU_PATCHES = (8, 56), (3, 40)
"""How many make a batch, and their side in voxels of 2 mm."""
REPLAYING = {"cuda"}
"""The devices on which a step takes less time than cutting its patches."""


class AutoRecipe(Recipe[Options]):
    seconds_per_case = 1.2  # With marks and without.

    def __init__(self, cohort: Cohort, options: Options, start: Model | None) -> None:
        if start and not isinstance(start.network, Promptable):
            start = load_starter()
        self._cohort, self.start = cohort, start
        self._steps, self._seed = options.steps, options.seed
        self.patches = GPU_PATCHES if best_device().type == "cuda" else CPU_PATCHES
        self._peak_rate = 6e-4 if start else 7e-3
        self.tissues = bool(start and start.tissues)
        # The start stays as it is, to grow the targets of cases that are read later.
        self.network = (deepcopy(start.network) if start else Promptable()).to(best_device())

    def stages(self) -> Iterator[Stage]:
        pool = self._cohort.pool(self._prepare, "marks or a label that can be read")
        if self._steps:
            pool.fill()  # Reading by the clock would make two runs with one seed differ.
        cut = Sampler(pool, self._cohort.rng, *self.patches, marked=0.65).batch
        replays = self.network.device.type in REPLAYING and not self._steps
        with replaying(cut, self._seed) if replays else nullcontext(cut) as batch:
            yield Stage(
                "patches",
                batch,
                cross_entropy_and_dice,
                KernelMuon(self.network, weight_decay=0.05),
                lambda done: self._peak_rate * min(0.1 + done / 0.05, 1, 1.5 * (1 - done)),
                settled=0 if self.start else 0.85,
            )

    def _prepare(self, example: Example) -> Volume:
        self.tissues |= example.tissues
        return Volume.of(example.case, example.target_with(self.start), best_device())
