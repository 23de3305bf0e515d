"""What every network offers."""

from typing import Any

import torch
from torch import Tensor, nn

from gliomark.cases.case import Case
from gliomark.cases.sequences import Sequence
from gliomark.networks.device import mixed_precision


class Network(nn.Module):
    """Maps images (B, 4, ...) to logits (B, classes, ...).

    The classes are background and the three tissues, or background and tumour. `settings` holds
    the constructor's arguments, so that a model file can rebuild the network.
    """

    stride = 1
    """Each side of the input is a multiple of this."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def sequences(self) -> list[Sequence]:
        """The sequences that it reads."""
        return [Sequence(name) for name in self.settings.get("sequences", Sequence)]

    def reads(self, case: Case) -> bool:
        """Whether the case has any of its sequences."""
        return not set(self.sequences).isdisjoint(case.sequences)

    def padded(self, case: Case) -> Tensor:
        """A case's image (4, X, Y, Z) on the network's device, with air added to fit its stride."""
        x, y, z = case.working.shape
        padded = torch.empty(*(-(-size // self.stride) * self.stride for size in (x, y, z)), 4)
        padded.flatten(2)[:] = torch.from_numpy(case.air).repeat(padded.shape[2])
        padded[:x, :y, :z] = torch.from_numpy(case.image)
        return padded.to(self.device).movedim(3, 0)

    @torch.no_grad()
    def probabilities(self, case: Case) -> Tensor:
        """(classes, X, Y, Z) float32 on the CPU, on the case's working grid."""
        x, y, z = case.working.shape
        with mixed_precision(self.device):
            logits = self.volume_logits(self.padded(case))
        return logits[:, :x, :y, :z].contiguous().float().softmax(0).cpu()

    def volume_logits(self, image: Tensor) -> Tensor:
        """Logits (classes, X, Y, Z) for a whole image (4, X, Y, Z)."""
        logits: Tensor = self(image[None].contiguous(memory_format=torch.channels_last_3d))
        return logits[0]


def with_asymmetry(image: Tensor, case: Case) -> Tensor:
    """A padded image (4, X, Y, Z) with the case's asymmetry as a fifth channel."""
    voxels = image.movedim(0, 3)
    fifth = torch.zeros_like(voxels[..., 0])
    fifth[tuple(map(slice, case.working.shape))] = torch.from_numpy(case.asymmetry)
    return torch.cat([voxels, fifth[..., None]], dim=3).movedim(3, 0)
