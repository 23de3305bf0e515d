"""Where networks run, and in what precision."""

from contextlib import AbstractContextManager
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import conv3d


@cache
def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """16 bits where the hardware computes in them. Emulated, they are slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    dtype = fast_dtype(device)
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def convolve(features: Tensor, kernels: Tensor, biases: Tensor, stride: int = 1) -> Tensor:
    """A padded 3³ convolution. Left to itself, torch is seven times slower on one small volume."""
    if not (features.is_cpu and torch.backends.mkldnn.is_available()):
        return conv3d(features, kernels, biases, stride, padding=1)
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else features.dtype
    operands = features.to(dtype), kernels.to(dtype), biases.to(dtype)
    return torch.mkldnn_convolution(*operands, [1] * 3, [stride] * 3, [1] * 3, 1)
