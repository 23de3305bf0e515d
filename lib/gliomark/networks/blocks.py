"""The building block of the 3D networks."""

from torch import nn


def block(inputs: int, width: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv3d(inputs, width, 3, stride, padding=1, bias=False),
        nn.BatchNorm3d(width),
        nn.ReLU(inplace=True),
    )
