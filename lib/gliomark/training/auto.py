"""The automatic model's recipe: 3D patches from any mix of marks and labels."""

from collections.abc import Iterator

import torch

from gliomark.networks.device import best_device
from gliomark.networks.model import Model
from gliomark.networks.unet import UNet
from gliomark.training.engine import Stage
from gliomark.training.examples import Example
from gliomark.training.losses import on_random_lattices
from gliomark.training.options import Options
from gliomark.training.patches import Volume, sample_patches
from gliomark.training.recipe import Cohort, Recipe


class AutoRecipe(Recipe[Options]):
    def __init__(self, cohort: Cohort, options: Options, start: Model | None) -> None:
        self._cohort, self.start = cohort, start
        self._peak_rate = 1.5e-3 if start else 5e-3
        self.tissues = bool(start and start.tissues)
        self.network = start.network if start else UNet()
        self.network.to(best_device(), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def stages(self) -> Iterator[Stage]:
        pool = self._cohort.pool(self._prepare, "marks or a label that can be read")
        count, size = (8, 96) if best_device().type == "cuda" else (4, 64)
        yield Stage(
            "patches",
            lambda: sample_patches(pool.draw(count), size, self._cohort.rng),
            on_random_lattices,
            torch.optim.AdamW(self.network.parameters(), weight_decay=0.02, fused=True),
            lambda done: self._peak_rate * min(0.1 + done / 0.05, 1, 1.5 * (1 - done)),
        )

    def _prepare(self, example: Example) -> Volume:
        self.tissues |= example.tissues
        return Volume.of(example, best_device(), asymmetry=True)
