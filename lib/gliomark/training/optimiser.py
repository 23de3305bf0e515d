"""Muon for convolution kernels, and AdamW for the rest, as one optimiser."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gliomark.networks.device import fast_dtype

_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Jordan et al. 2024.


class KernelMuon(torch.optim.AdamW):
    """Orthogonal updates learn more from each step, and steps are what a CPU is short of.

    torch's own Muon always computes in bfloat16. On a processor without it, that takes almost half
    of a training step.
    """

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._kernels = [p for p in network.parameters() if p.shape[2:] == (3, 3, 3)]
        rest = [p for p in network.parameters() if p.shape[2:] != (3, 3, 3)]
        # The kernels are listed so that their gradients are cleared, and unscaled on a GPU.
        super().__init__([{"params": rest}, {"params": self._kernels}], weight_decay=weight_decay)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        rate, decay = (self.param_groups[1][key] for key in ("lr", "weight_decay"))
        for kernel in self._kernels:
            assert kernel.grad is not None
            if not (state := self.state[kernel]):
                # AdamW loads no state that lacks a step.
                state |= {"momentum": torch.zeros_like(kernel), "step": torch.zeros(())}
            momentum = state["momentum"]
            ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM)
            update, kernel.grad = _orthogonal(ahead.flatten(1)), None
            # This scale gives the update the size of AdamW's.
            scale = 0.2 * max(update.shape) ** 0.5
            kernel.mul_(1 - rate * decay).sub_(update.view(kernel.shape), alpha=rate * scale)
        return super().step(closure)


def _orthogonal(matrix: Tensor) -> Tensor:
    """A wide matrix with its singular values brought near 1."""
    native = fast_dtype(matrix.device) == torch.bfloat16
    matrix = (matrix / matrix.norm().clamp(min=1e-7)).to(torch.bfloat16 if native else matrix.dtype)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
