"""The processes that `torchrun` starts, as one team. Without it, a process is a team of one."""

__lazy_modules__ = ["ignite", "ignite.distributed", "torch"]

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import cast

import ignite.distributed as idist
import torch

# One process may finish its share of a cohort hours before another. torchrun ends them all if
# one fails.
_PATIENCE = timedelta(days=2)


@cache
def size() -> int:
    """How many processes there are. The first call waits for them all."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 1
    if not torch.distributed.is_initialized():
        idist.initialize("nccl" if torch.cuda.is_available() else "gloo", timeout=_PATIENCE)
        atexit.register(idist.finalize)
    return idist.get_world_size()


def rank() -> int:
    """Process 0 writes what is written once."""
    return idist.get_rank() if size() > 1 else 0


def own_share[T](items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: size()]


def gather[T](value: T) -> list[T]:
    """Each process's value, by rank. All must call this at the same point."""
    if size() == 1:
        return [value]
    # In a tuple, a number or text arrives exactly as it was sent.
    return [sent for (sent,) in cast("list[tuple[T]]", idist.all_gather((value,)))]


def in_step(network: "torch.nn.Module") -> "torch.nn.Module":
    """The network with process 0's weights, and with gradients averaged over the processes."""
    if size() == 1:
        return network
    # A stream of a multi-stream network has no gradient if a batch lacks its sequence.
    return idist.auto_model(network, find_unused_parameters=True)
