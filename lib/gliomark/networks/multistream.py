"""The multi-stream U-Net: one 2D U-Net for each sequence, fused at the level of features."""

from collections import abc
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, avg_pool3d, interpolate, max_pool2d

from gliomark.cases.case import Case
from gliomark.cases.sequences import Sequence
from gliomark.networks.base import Network, with_asymmetry

_PIXELS_AT_ONCE = 200_000


def _convolutions(inputs: int, width: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, width, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(width, width, 3, padding=1),
        nn.ReLU(inplace=True),
    ]


class Stream(nn.Module):
    """One U-Net, from a slice (B, channels, H, W) to features (B, widths[0], H, W)."""

    def __init__(self, channels: int, widths: abc.Sequence[int], up_width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(*_convolutions(inputs, width), nn.BatchNorm2d(width))
            for inputs, width in pairwise([channels, *widths])
        )
        self.dropout = nn.Dropout(0.1)
        self.enlarge, self.up = nn.ModuleList(), nn.ModuleList()
        for below, width in pairwise(reversed(widths)):
            # The first block on the way up has no batch normalisation.
            norm = [nn.BatchNorm2d(up_width + width)] if self.up else []
            self.enlarge.append(nn.ConvTranspose2d(below, up_width, 2, stride=2))
            self.up.append(nn.Sequential(*norm, *_convolutions(up_width + width, width)))

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            features = block(max_pool2d(features, 2) if skips else features)
            skips.append(features)
        rising: Tensor = self.dropout(skips.pop())
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            rising = block(torch.cat([enlarge(rising), skips.pop()], dim=1))
        return rising


class MultiStream(Network):
    """Tells tumour from background on slices (B, 4, H, W) of 1 mm pixels.

    It works on pixels of `scale` mm. A volume is the mean of its slices along each of `views`.
    With `symmetry`, FLAIR's stream also reads the case's asymmetry, from a fifth channel.
    """

    def __init__(
        self,
        sequences: abc.Sequence[str],
        widths: abc.Sequence[int],
        up_width: int,
        scale: int,
        views: abc.Sequence[int],
        standardise: bool,
        symmetry: bool = False,
    ) -> None:
        super().__init__(
            sequences=list(sequences),
            widths=list(widths),
            up_width=up_width,
            scale=scale,
            views=list(views),
            standardise=standardise,
            symmetry=symmetry,
        )
        self.stride = scale * 2 ** (len(widths) - 1)
        self._channels = {
            name: [Sequence(name).channel, *[4] * (symmetry and name == Sequence.FLAIR)]
            for name in sequences
        }
        self.streams = nn.ModuleDict(
            {name: Stream(len(held), widths, up_width) for name, held in self._channels.items()}
        )
        self.fuse = nn.Conv2d(len(sequences) * widths[0], 2 * widths[0], 1)
        self.head = nn.Conv2d(2 * widths[0], 2, 1)
        for module in self.streams.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
        self.to(memory_format=torch.channels_last)

    def forward(self, slices: Tensor) -> Tensor:
        logits = self._coarse_logits(avg_pool2d(slices, self.settings["scale"]))
        return interpolate(logits.float().contiguous(), slices.shape[2:], mode="bilinear")

    def padded(self, case: Case) -> Tensor:
        image = super().padded(case)
        return with_asymmetry(image, case) if self.settings["symmetry"] else image

    def volume_logits(self, image: Tensor) -> Tensor:
        coarse = avg_pool3d(image, self.settings["scale"])
        total = torch.zeros(2, *coarse.shape[1:], device=image.device)
        for view in self.settings["views"]:
            slices = coarse.movedim(view + 1, 0)
            batches = slices.split(max(_PIXELS_AT_ONCE // slices[0, 0].numel(), 1))
            total += torch.cat([self._coarse_logits(batch) for batch in batches]).movedim(
                0, view + 1
            )
        mean = total[None] / len(self.settings["views"])
        return interpolate(mean, image.shape[1:], mode="trilinear")[0]

    def with_streams(self, sequences: abc.Sequence[str]) -> Self:
        """A network for other sequences, with this one's weights for those that they share."""
        settings: dict[str, Any] = {**self.settings, "sequences": sequences}
        other = type(self)(**settings)
        width = self.settings["widths"][0]
        theirs = dict(zip(sequences, other.fuse.weight.detach().split(width, dim=1), strict=True))
        for (name, stream), part in zip(
            self.streams.items(), self.fuse.weight.detach().split(width, dim=1), strict=True
        ):
            if name in theirs:
                other.streams[name] = stream
                theirs[name].copy_(part)
        other.fuse.bias, other.head = self.fuse.bias, self.head
        return other

    def _coarse_logits(self, slices: Tensor) -> Tensor:
        features = []
        for name, stream in self.streams.items():
            image = slices[:, self._channels[name]]
            present = image.abs().amax((1, 2, 3), keepdim=True) > 0
            if self.settings["standardise"]:
                deviation, mean = torch.std_mean(image, (2, 3), keepdim=True)
                image = (image - mean) / (deviation + 1e-3)
            features.append(stream(image.contiguous(memory_format=torch.channels_last)) * present)
        logits: Tensor = self.head(self.fuse(torch.cat(features, dim=1)).relu_())
        return logits
