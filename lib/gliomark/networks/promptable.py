"""The automatic model and the starter: a small 3D U-Net that also reads marks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from gliomark.cases.case import Case
from gliomark.cases.geometry import Box
from gliomark.marks.marks import Marks
from gliomark.networks.base import Network
from gliomark.networks.blocks import block
from gliomark.networks.device import mixed_precision
from gliomark.networks.hints import HINTS, hints

CHANNELS = 9 + HINTS
"""The four sequences at 2 mm, FLAIR's excess over the other side, the hints, and 1 mm detail."""
HINT_CHANNELS = slice(5, 5 + HINTS)


class Promptable(Network):
    """Every convolution stays off the 1 mm grid, which is eight times as large.

    A voxel's logits are those of its 2 mm surroundings, plus a linear map of how its own
    intensities differ from theirs. That draws thin rims and borders at 1 mm.
    """

    def __init__(self, widths: Sequence[int] = (16, 32, 64, 96)) -> None:
        super().__init__(widths=list(widths))
        self.stride = 2 ** (len(widths) - 1)
        self.first = block(CHANNELS, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(block(a, b, stride=2), block(b, b)) for a, b in pairwise(widths)
        )
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose3d(b, a, 2, stride=2) for a, b in pairwise(widths)
        )
        self.up = nn.ModuleList(block(width, width) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], 4, 1)
        self.detail = nn.Parameter(torch.zeros(4, 4))
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, patches: Tensor) -> Tensor:
        """Logits (B, 4, ...) of the 1 mm voxel at the middle of each 2 mm one."""
        detail = patches[:, -4:].movedim(1, -1) @ self.detail
        coarse = self._coarse(pad(patches[:, :-4], (0, 0, 0, 0, 0, 0, 0, 4)))
        return coarse + detail.movedim(-1, 1)

    def probabilities(self, case: Case) -> Tensor:
        everywhere = tuple(slice(0, size) for size in case.head.shape)
        return self.logits(case, Marks(), everywhere).softmax(0)

    @torch.no_grad()
    def logits(self, case: Case, marks: Marks, box: Box) -> Tensor:
        """(4, X, Y, Z) float32 on the CPU, for a box of the working grid."""
        cells = tuple(slice(part.start // 2, (part.stop + 1) // 2) for part in box)
        grid = case.working.pooled(2).crop(cells)
        image = torch.from_numpy(case.coarse[cells]).float()
        sizes = [-(-size // self.stride) * self.stride for size in grid.shape]
        x, y, z = map(slice, grid.shape)
        inputs = torch.zeros(*sizes, CHANNELS)
        inputs[..., :4] = torch.from_numpy(case.air)
        inputs[x, y, z, :4] = image
        inputs[x, y, z, 4] = excess(image[..., 0], torch.from_numpy(case.opposite[cells]))
        inputs = inputs.to(self.device)
        if marks:
            inputs[x, y, z, HINT_CHANNELS] = hints(marks, grid, self.device).movedim(0, 3)
        with mixed_precision(self.device):
            coarse = self._coarse(inputs.movedim(3, 0)[None])[0, :, x, y, z]

        # The detail is the image less its coarse version, and enlarging is linear.
        detail = self.detail.cpu()
        coarse = coarse.float().cpu() - (image @ detail).movedim(3, 0)
        fine = interpolate(coarse[None].contiguous(), scale_factor=2, mode="trilinear")[0]
        x, y, z = (slice(p.start % 2, p.start % 2 + p.stop - p.start) for p in box)
        fine = fine[:, x, y, z]
        voxels = torch.from_numpy(np.ascontiguousarray(case.image[box])).float()
        return fine + (detail.T @ voxels.view(-1, 4).T).view(fine.shape)

    def _coarse(self, inputs: Tensor) -> Tensor:
        skips = [self.first(inputs.contiguous(memory_format=torch.channels_last_3d))]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for enlarge, up in zip(reversed(self.enlarge), reversed(self.up), strict=True):
            features = up(enlarge(features) + skips.pop())
        logits: Tensor = self.head(features)
        return logits


def excess(flair: Tensor, opposite: Tensor) -> Tensor:
    """How much brighter FLAIR is than `Case.opposite`."""
    return (flair.clamp(0, 6) - opposite).clamp_(min=0)
