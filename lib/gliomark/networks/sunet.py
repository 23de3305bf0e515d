"""The sU-Net: a three-layer FLIM encoder for each of FLAIR and T1ce, and two kinds of decoder."""

from collections import abc
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, interpolate

from gliomark.cases.sequences import Sequence
from gliomark.flim.encoder import LAYERS, Encoder
from gliomark.networks.base import Network

type Widths = abc.Mapping[str, abc.Sequence[int]]
"""For each sequence, the number of filters in each layer."""


class Encoded(Network):
    """Works on voxels of `scale` mm, and `forward` answers on those. `origin` identifies how the
    encoders came about, so that training goes on from them only if it would make them again.
    """

    def __init__(self, widths: Widths, scale: int, origin: str) -> None:
        super().__init__(widths={k: list(v) for k, v in widths.items()}, scale=scale, origin=origin)
        self.stride = scale * 2 ** (LAYERS - 1)
        self.encoders = nn.ModuleDict(
            {name: Encoder.untrained(sizes) for name, sizes in widths.items()}
        )
        self.skip_widths = [sum(sizes) for sizes in zip(*widths.values(), strict=True)]

    @property
    def sequences(self) -> list[Sequence]:
        return [Sequence(name) for name in self.encoders]

    def encode(self, image: Tensor) -> list[Tensor]:
        """Each layer's activations before pooling, the sequences side by side."""
        scale = self.settings["scale"]
        outputs = [
            encoder(avg_pool3d(image[:, Sequence(name).channel, None], scale))
            for name, encoder in self.encoders.items()
        ]
        return [torch.cat(layer, dim=1) for layer in zip(*outputs, strict=True)]

    def volume_logits(self, image: Tensor) -> Tensor:
        coarse = super().volume_logits(image).float().contiguous()
        return interpolate(coarse[None], image.shape[1:], mode="trilinear")[0]


def _block(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv3d(inputs, width, 3, padding=1, bias=False),
        nn.BatchNorm3d(width),
        nn.ReLU(inplace=True),
    )


class SUNet(Encoded):
    """With a U-shaped decoder, for training by backpropagation."""

    def __init__(self, widths: Widths, scale: int, origin: str) -> None:
        super().__init__(widths, scale, origin)
        decoder = (64, 32, 16)
        bottom, *skips = reversed(self.skip_widths)
        # FLIM's activations are on no common scale.
        self.norms = nn.ModuleList(
            nn.BatchNorm3d(width, affine=False) for width in self.skip_widths
        )
        self.bottom = _block(bottom, decoder[0])
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose3d(a, b, 2, stride=2) for a, b in pairwise(decoder)
        )
        self.up = nn.ModuleList(
            _block(skip + b, b) for skip, b in zip(skips, decoder[1:], strict=True)
        )
        self.head = nn.Conv3d(decoder[-1], 4, 1)

    def forward(self, image: Tensor) -> Tensor:
        skips = [norm(layer) for norm, layer in zip(self.norms, self.encode(image), strict=True)]
        features = self.bottom(skips.pop())
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            features = block(torch.cat([enlarge(features), skips.pop()], dim=1))
        logits: Tensor = self.head(features)
        return logits


class DirectSUNet(Encoded):
    """With a decoder that is solved for, not trained: see `training.direct`.

    Each voxel's activations from all layers are compared with `PROTOTYPES` filters, and a linear
    map of both gives the log-odds of tumour and of each tissue.
    """

    PROTOTYPES = 128

    def __init__(self, widths: Widths, scale: int, origin: str) -> None:
        super().__init__(widths, scale, origin)
        self.standardise = nn.BatchNorm1d(sum(self.skip_widths), affine=False)
        self.prototypes = nn.Linear(sum(self.skip_widths), self.PROTOTYPES, bias=False)
        self.head = nn.Linear(sum(self.skip_widths) + self.PROTOTYPES, 4)

    def columns(self, image: Tensor) -> Tensor:
        """(B, X, Y, Z, C): all layers' activations at each coarse voxel."""
        first, *deeper = self.encode(image)
        enlarged = [interpolate(layer, first.shape[2:], mode="trilinear") for layer in deeper]
        return torch.cat([layer.movedim(1, -1) for layer in (first, *enlarged)], dim=-1)

    def features(self, columns: Tensor) -> Tensor:
        standard = self.standardise(columns)
        return torch.cat([standard, self.prototypes(standard).relu_()], dim=1)

    def forward(self, image: Tensor) -> Tensor:
        columns = self.columns(image)
        with torch.autocast(
            image.device.type, enabled=False
        ):  # The solution is too finely balanced for 16 bits.
            rows = columns.flatten(0, 3).split(8192)
            odds = torch.cat([self.head(self.features(part.float())) for part in rows])
        tissues = odds[:, :1] + odds[:, 1:].log_softmax(1)
        logits = torch.cat([torch.zeros_like(odds[:, :1]), tissues], dim=1)
        return logits.view(*columns.shape[:4], 4).movedim(-1, 1)
