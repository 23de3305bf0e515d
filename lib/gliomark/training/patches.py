"""Batches of random, augmented 3D patches, with simulated marks for networks that read them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from gliomark.cases.geometry import Array, Grid, bounding_box
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import Region
from gliomark.networks.hints import hints
from gliomark.networks.promptable import CHANNELS, HINT_CHANNELS, excess
from gliomark.training.augmentation import add_halo, paste, vary_lesion, vary_scanner
from gliomark.training.engine import Batch
from gliomark.training.pool import Pool
from gliomark.training.prompts import random_marks
from gliomark.training.volumes import Patch, Volume

_SMALLEST_PASTED_ML, _LARGEST_PASTED_ML = 1.5, 30


@dataclass(frozen=True, eq=False)
class Sampler:
    """Patches have `Promptable`'s channels, of which other networks read the first four."""

    pool: Pool[Volume]
    rng: np.random.Generator
    count: int
    size: int
    step_mm: int = 2
    marked: float = 0
    """The share of lesions that get marks."""

    def batch(self) -> Batch:
        """The first patch is on a lesion, the second anywhere, and the rest of any kind."""
        kinds = [self._on_lesion, self._anywhere, self._pasted]
        shares = [0.42, 0.05, 0.53] if self.count > 4 else [0.3, 0.1, 0.6]
        chosen = [0, 1, *self.rng.choice(3, self.count, p=shares)][: self.count]
        volumes = self.pool.draw(self.count)
        inputs = torch.zeros(self.count, CHANNELS, *[self.size] * 3, device=volumes[0].image.device)
        targets, to_mark = [], {}
        for number, (channels, kind, volume) in enumerate(
            zip(inputs, chosen, volumes, strict=True)
        ):
            patch, lesion = kinds[kind if len(volume.tumour) else 1](volume)
            marked = lesion is not None and self.rng.random() < self.marked
            if marked and kind == 0 and self.rng.random() < 0.3:
                add_halo(patch, self.rng)
                lesion = patch.target != Region.BACKGROUND
            vary_scanner(patch, self.rng)
            channels[:4], channels[-4:] = patch.image[0], patch.image[1] - patch.image[0]
            channels[4] = excess(patch.image[0, 0], patch.opposite)
            if marked and lesion is not None:
                healthy = (patch.target == Region.BACKGROUND) & (patch.head > 0)
                to_mark[number] = torch.stack([patch.target * lesion, healthy])
            # A voxel is taught as often as it is trusted, which weights its loss on average.
            targets.append(patch.target * (torch.rand_like(patch.confidence) < patch.confidence))
        if to_mark:
            # Marks are simulated on the CPU, and this is the one copy to it.
            maps = torch.stack(list(to_mark.values())).cpu().numpy()
            for number, (codes, outside) in zip(to_mark, maps, strict=True):
                shown = self._hints(codes, outside, inputs.device)
                inputs[number, HINT_CHANNELS][: len(shown)] = shown
        return inputs, torch.stack(targets)

    def _on_lesion(self, volume: Volume) -> tuple[Patch, Tensor]:
        center = self.rng.choice(volume.tumour, self.rng.choice([1, 8])).mean(0)
        patch = self._cut(volume, center + self.rng.normal(0, max(self.size * 0.15, 6), 3))
        vary_lesion(patch, self.rng)
        return patch, patch.target != Region.BACKGROUND

    def _anywhere(self, volume: Volume) -> tuple[Patch, None]:
        return self._cut(volume, self.rng.choice(volume.head)), None

    def _pasted(self, volume: Volume) -> tuple[Patch, Tensor]:
        """This volume's lesion, shrunk, in another place of any head."""
        (host,) = self.pool.draw(1)
        if not (host.present & volume.present).any():
            host = volume
        patch = self._cut(host, 0.8 * self.rng.choice(host.head) + 0.2 * host.head[::9].mean(0))
        wanted_ml = np.exp(self.rng.uniform(*np.log([_SMALLEST_PASTED_ML, _LARGEST_PASTED_ML])))
        shrinking = max(np.cbrt(0.027 * len(volume.tumour) / wanted_ml), 1)
        turn = Rotation.random(rng=self.rng).as_matrix()
        matrix = turn * self.step_mm * shrinking * np.exp(self.rng.normal(0, 0.15, 3))
        donor = volume.cut(volume.tumour.mean(0), matrix, self.size)
        vary_lesion(donor, self.rng)
        return patch, paste(patch, donor)

    def _cut(self, volume: Volume, center: Array) -> Patch:
        # Zooming out more than in makes up for cohorts whose tumours are large.
        zoom = np.exp(self.rng.uniform(-0.12, 0.5) + self.rng.normal(0, 0.08, 3))
        # Only left and right are swapped, so that the network learns what is normally bright where.
        zoom[0] *= self.rng.choice([-1, 1])
        turn = Rotation.from_rotvec(self.rng.normal(0, 0.18, 3)).as_matrix()
        return volume.cut(center, turn * zoom * self.step_mm, self.size)

    def _hints(self, codes: Array, healthy: Array, device: torch.device) -> Tensor:
        grid = Grid(codes.shape, np.diag([*[self.step_mm] * 3, 1.0]))
        if not codes.any():
            return hints(Marks(), grid, device)
        box = bounding_box(codes, margin=26 // self.step_mm)
        label = Label(np.ascontiguousarray(codes[box]), grid.crop(box), True)
        return hints(random_marks(label, healthy[box] != 0, self.rng), grid, device)
