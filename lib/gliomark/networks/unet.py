"""A 3D U-Net that reads no marks. Workspaces hold `auto` models of this kind; none is trained."""

from collections.abc import Sequence

import torch
from monai.networks.nets.dynunet import DynUNet
from torch import Tensor, nn

from gliomark.cases.case import Case
from gliomark.networks.base import Network, with_asymmetry


class UNet(Network):
    """Every 3³ convolution stays off the 1 mm grid, which is eight times as large.

    Its input has the case's asymmetry as a fifth channel. `forward` gives logits
    (B, 4, 2, 2, 2, X/2, Y/2, Z/2): for each class, the eight 1 mm voxels within each 2 mm voxel.
    """

    def __init__(self, widths: Sequence[int] = (16, 32, 64, 96)) -> None:
        super().__init__(widths=list(widths))
        levels = len(widths)
        self.stride = 2**levels
        self.stem = nn.Conv3d(5, widths[0], 2, stride=2)
        self.trunk = DynUNet(
            spatial_dims=3,
            in_channels=widths[0],
            out_channels=widths[0],
            kernel_size=[3] * levels,
            strides=[1] + [2] * (levels - 1),
            upsample_kernel_size=[2] * (levels - 1),
            filters=widths,
            norm_name="batch",
            act_name=("relu", {"inplace": True}),
        )
        self.head = nn.Conv3d(widths[0], 4 * 8, 1)

    def forward(self, image: Tensor) -> Tensor:
        return torch.unflatten(self.head(self.trunk(self.stem(image))), 1, (4, 2, 2, 2))

    def padded(self, case: Case) -> Tensor:
        return with_asymmetry(super().padded(case), case)

    def volume_logits(self, image: Tensor) -> Tensor:
        return (
            super().volume_logits(image).permute(0, 4, 1, 5, 2, 6, 3).reshape(4, *image.shape[1:])
        )
