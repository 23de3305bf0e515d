"""The sU-Net: a three-layer FLIM encoder for each of FLAIR and T1ce, and two kinds of decoder."""

from collections import abc
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, conv3d, interpolate

from gliomark.cases.case import Case
from gliomark.cases.sequences import Sequence
from gliomark.flim.encoder import LAYERS, Encoder
from gliomark.networks.base import Network
from gliomark.networks.blocks import Block
from gliomark.networks.promptable import excess

_ASYMMETRIES = 2

type Widths = abc.Mapping[str, abc.Sequence[int]]
"""For each sequence, the number of filters in each layer."""


class Encoded(Network):
    """Works on voxels of `scale` mm, as `forward` takes and gives them.

    `origin` identifies how the encoders came about, so that training goes on from them only if it
    would make them again. With `symmetry`, the decoder also reads a fifth channel: FLAIR's excess
    over the other hemisphere.
    """

    def __init__(self, widths: Widths, scale: int, origin: str, symmetry: bool) -> None:
        listed = {name: list(sizes) for name, sizes in widths.items()}
        super().__init__(widths=listed, scale=scale, origin=origin, symmetry=symmetry)
        self.stride = scale * 2 ** (LAYERS - 1)
        self.encoders = nn.ModuleDict(
            {name: Encoder.untrained(sizes) for name, sizes in widths.items()}
        )
        self.skip_widths = [
            sum(sizes) + _ASYMMETRIES * symmetry for sizes in zip(*widths.values(), strict=True)
        ]

    @property
    def sequences(self) -> list[Sequence]:
        return [Sequence(name) for name in self.encoders]

    def padded(self, case: Case) -> Tensor:
        """A case's image on the network's own voxels."""
        image = avg_pool3d(super().padded(case), self.settings["scale"])
        if not self.settings["symmetry"]:
            return image
        opposite = torch.zeros_like(image[0])
        opposite[tuple(map(slice, case.opposite.shape))] = torch.from_numpy(case.opposite)
        return torch.cat([image, excess(image[0], opposite)[None]])

    def encode(self, image: Tensor) -> list[Tensor]:
        """Each layer's activations before pooling, the sequences side by side."""
        outputs = [
            encoder(image[:, Sequence(name).channel, None])
            for name, encoder in self.encoders.items()
        ]
        if self.settings["symmetry"]:
            levels = [(image[:, 4:5] * image.new_tensor([1, 3]).view(2, 1, 1, 1)).tanh()]
            while len(levels) < LAYERS:
                levels.append(avg_pool3d(levels[-1], 2))
            outputs.append([level.to(outputs[0][0]) for level in levels])
        return [torch.cat(layer, dim=1) for layer in zip(*outputs, strict=True)]

    def volume_logits(self, image: Tensor) -> Tensor:
        coarse = super().volume_logits(image).float().contiguous()
        return interpolate(coarse[None], scale_factor=self.settings["scale"], mode="trilinear")[0]


class SUNet(Encoded):
    """With a U-shaped decoder, for training by backpropagation."""

    def __init__(self, widths: Widths, scale: int, origin: str, symmetry: bool = False) -> None:
        super().__init__(widths, scale, origin, symmetry)
        decoder = (64, 32, 16)
        bottom, *skips = reversed(self.skip_widths)
        # FLIM's activations are on no common scale.
        self.norms = nn.ModuleList(
            nn.BatchNorm3d(width, affine=False) for width in self.skip_widths
        )
        self.bottom = Block(bottom, decoder[0])
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose3d(a, b, 2, stride=2) for a, b in pairwise(decoder)
        )
        self.up = nn.ModuleList(
            Block(skip + b, b) for skip, b in zip(skips, decoder[1:], strict=True)
        )
        self.head = nn.Conv3d(decoder[-1], 4, 1)

    def forward(self, image: Tensor) -> Tensor:
        skips = [norm(layer) for norm, layer in zip(self.norms, self.encode(image), strict=True)]
        features = self.bottom(skips.pop())
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            # Convolved apart, a frozen encoder's channels need no gradient: a third of the time.
            convolution, *rest = up.children()
            parts = [enlarge(features), skips.pop()]
            kernels = convolution.get_parameter("weight").split([p.shape[1] for p in parts], dim=1)
            ours, theirs = (conv3d(*pair, padding=1) for pair in zip(parts, kernels, strict=True))
            features = nn.Sequential(*rest)(ours + theirs)
        logits: Tensor = self.head(features)
        return logits


class DirectSUNet(Encoded):
    """With a decoder that is solved for, not trained: see `training.direct`.

    Each voxel's activations from all layers are compared with `PROTOTYPES` filters, and a linear
    map of both gives the log-odds of tumour and of each tissue.
    """

    PROTOTYPES = 128

    def __init__(self, widths: Widths, scale: int, origin: str, symmetry: bool = False) -> None:
        super().__init__(widths, scale, origin, symmetry)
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
