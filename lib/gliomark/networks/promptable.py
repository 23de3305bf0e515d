"""The automatic model and the starter: a small 3D U-Net that also reads marks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from gliomark.cases.case import Case
from gliomark.cases.geometry import Box, bounding_box
from gliomark.cases.separable import along_axes, doubling
from gliomark.marks.marks import Marks
from gliomark.networks.base import Network
from gliomark.networks.blocks import Block
from gliomark.networks.device import fast_dtype, mixed_precision
from gliomark.networks.hints import HINTS, hints, hints_used

CHANNELS = 9 + HINTS
"""The four sequences at 2 mm, FLAIR's excess over the other side, the hints, and 1 mm detail."""
HINT_CHANNELS = slice(5, 5 + HINTS)
_POSSIBLE = -2  # The log-odds of tumour in a cell.


class Promptable(Network):
    """Every convolution stays off the 1 mm grid, which is eight times as large.

    A voxel's logits are those of its 2 mm surroundings, plus a linear map of how its own
    intensities differ from theirs. That draws thin rims and borders at 1 mm.
    """

    def __init__(self, widths: Sequence[int] = (16, 32, 64, 96)) -> None:
        super().__init__(widths=list(widths))
        self.first = Block(CHANNELS, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(Block(a, b, stride=2), Block(b, b)) for a, b in pairwise(widths)
        )
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose3d(b, a, 2, stride=2) for a, b in pairwise(widths)
        )
        self.up = nn.ModuleList(Block(width, width) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], 4, 1)
        self.detail = nn.Parameter(torch.zeros(4, 4))
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, patches: Tensor) -> Tensor:
        """Logits (B, 4, ...) of the 1 mm voxel at the middle of each 2 mm one."""
        detail = patches[:, -4:].movedim(1, -1) @ self.detail
        coarse = self._coarse(patches[:, :-4])
        return coarse + detail.movedim(-1, 1)

    def probabilities(self, case: Case) -> Tensor:
        """Away from anything that may be tumour, they are exactly those of background."""
        coarse = self.cell_logits(case, Marks(), (slice(None),) * 3)
        possible = bounding_box((tumour_odds(coarse) > _POSSIBLE).numpy(), margin=3)
        box = voxels_of(case, possible)
        probabilities = torch.from_numpy(np.zeros((4, *case.head.shape), np.float32))
        probabilities[0] = 1
        if possible[0].stop:
            probabilities[:, *box] = self.refined(case, possible, coarse[:, *possible]).softmax(0)
        return probabilities

    @torch.no_grad()
    def cell_logits(self, case: Case, marks: Marks, cells: Box) -> Tensor:
        """Logits (4, X, Y, Z), on the CPU, for a box of `case.coarse`."""
        image, device = torch.from_numpy(case.coarse[cells]), self.device
        # Channels that would be zero are left off the end, which spares the first convolution.
        count = HINT_CHANNELS.start + hints_used(marks)
        inputs = torch.empty(*image.shape[:3], count, dtype=fast_dtype(device), device=device)
        inputs[..., :4] = image
        inputs[..., 4] = excess(image[..., 0].float(), torch.from_numpy(case.opposite[cells]))
        inputs[..., 5:] = hints(marks, case.working.pooled(2).crop(cells), device).movedim(0, 3)
        with mixed_precision(device):
            logits = self._coarse(inputs.movedim(3, 0)[None])[0]
        return logits.to("cpu", torch.float32, memory_format=torch.contiguous_format)

    @torch.no_grad()
    def refined(self, case: Case, cells: Box, logits: Tensor) -> Tensor:
        """Logits (4, X, Y, Z) for `voxels_of(case, cells)`, from those of the cells."""
        detail = self.detail.cpu().T
        voxels = torch.from_numpy(case.image[voxels_of(case, cells)]).float()
        means = torch.from_numpy(case.coarse[cells]).float()
        # The detail is the image less its coarse version, and enlarging is linear.
        logits = logits - (detail @ means.view(-1, 4).T).view(logits.shape)
        enlarging = [
            doubling(*sizes, 0.5) for sizes in zip(means.shape[:3], voxels.shape, strict=False)
        ]
        fine = along_axes(logits, enlarging).view(4, -1)
        return fine.addmm_(detail, voxels.view(-1, 4).T).view(4, *voxels.shape[:3])

    def _coarse(self, inputs: Tensor) -> Tensor:
        skips = [self.first(inputs.contiguous(memory_format=torch.channels_last_3d))]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for enlarge, up in zip(reversed(self.enlarge), reversed(self.up), strict=True):
            x, y, z = skips[-1].shape[2:]  # An odd size comes back one larger.
            features = up(skips.pop() + enlarge(features)[..., :x, :y, :z])
        logits: Tensor = self.head(features)
        return logits


def tumour_odds(logits: Tensor) -> Tensor:
    """The log-odds of any tissue against background."""
    return (logits[1:] - logits[0]).clamp_(-30, 30).exp_().sum(0).log_()


def voxels_of(case: Case, cells: Box) -> Box:
    """The box of the working grid that cells of `case.coarse` cover."""
    return tuple(
        slice(2 * part.start, min(2 * part.stop, size))
        for part, size in zip(cells, case.head.shape, strict=True)
    )


def excess(flair: Tensor, opposite: Tensor) -> Tensor:
    """How much brighter FLAIR is than `Case.opposite`."""
    return (flair.clamp(0, 6) - opposite).clamp_(min=0)
