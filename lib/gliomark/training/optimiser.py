"""Muon for convolution kernels, and AdamW for the rest, as one optimiser."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class KernelMuon(torch.optim.AdamW):
    """Orthogonal updates learn more from each step, and steps are what a CPU is short of.

    torch's Muon takes matrices only, so it is given each kernel as a view of the same memory.
    """

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._kernels = [p for p in network.parameters() if p.shape[2:] == (3, 3, 3)]
        rest = [p for p in network.parameters() if p.shape[2:] != (3, 3, 3)]
        # The kernels are listed so that their gradients are cleared, and unscaled on a GPU.
        super().__init__([{"params": rest}, {"params": self._kernels}], weight_decay=weight_decay)
        self._matrices = [k.detach().movedim(1, -1).view(len(k), -1) for k in self._kernels]
        self._muon = torch.optim.Muon(
            self._matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"
        )

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad, kernel.grad = kernel.grad.movedim(1, -1).reshape(matrix.shape), None
        self._muon.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        self._muon.step()
        return super().step(closure)
