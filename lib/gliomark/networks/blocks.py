"""The building block of the 3D networks."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d

from gliomark.networks.device import convolve


class Block(nn.Sequential):
    """A 3³ convolution, batch normalisation and ReLU."""

    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__(
            nn.Conv3d(inputs, width, 3, stride, padding=1, bias=False),
            nn.BatchNorm3d(width),
            nn.ReLU(inplace=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Inputs that `features` lacks at the end of its channels count as zero."""
        convolution, norm, relu = self
        assert isinstance(convolution, nn.Conv3d)
        kernels, stride = convolution.weight[:, : features.shape[1]], convolution.stride[0]
        if self.training or torch.is_grad_enabled():
            return torch.as_tensor(relu(norm(conv3d(features, kernels, None, stride, padding=1))))
        # Folded into the weights, the normalisation needs no pass over the voxels.
        assert isinstance(norm, nn.BatchNorm3d)
        assert norm.running_mean is not None
        assert norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weights = kernels * scale[:, None, None, None, None]
        bias = norm.bias - norm.running_mean * scale
        return convolve(features, weights, bias, stride).relu_()
