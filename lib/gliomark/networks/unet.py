"""The automatic model: a small 3D U-Net that works at 2 mm and answers at 1 mm."""

from collections.abc import Sequence

from monai.networks.nets.dynunet import DynUNet
from torch import Tensor, nn

from gliomark.networks.base import Network


class UNet(Network):
    """A stride-2 stem and head keep every 3³ convolution off the 1 mm grid, which is 8× as large."""

    def __init__(self, widths: Sequence[int] = (16, 32, 64, 96)) -> None:
        super().__init__(widths=list(widths))
        levels = len(widths)
        self.stride = 2**levels
        self.stem = nn.Conv3d(4, widths[0], 2, stride=2)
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
        self.head = nn.ConvTranspose3d(widths[0], 4, 2, stride=2)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.head(self.trunk(self.stem(image)))
        return logits
