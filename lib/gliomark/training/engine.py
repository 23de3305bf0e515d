"""The one training loop, on ignite, run against a clock."""

__lazy_modules__ = ["ignite.engine"]  # The server imports recipes, but runs none.

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from ignite.engine import Engine, Events
from torch import Tensor

from gliomark import distributed
from gliomark.errors import DivergedError
from gliomark.networks.base import Network
from gliomark.networks.device import fast_dtype, mixed_precision

type Batch = tuple[Tensor, Tensor]
"""Images (B, C, ...) and region codes (B, ...)."""


@dataclass(frozen=True, eq=False)
class Stage:
    """A stretch of training with one source of batches and one optimiser."""

    name: str
    batch: Callable[[], Batch]
    loss: Callable[[Tensor, Tensor], Tensor]
    optimiser: torch.optim.Optimizer
    rate: Callable[[float], float]
    """The learning rate, by the share of the stage that is done."""
    share: float = 1
    """Its share of the time that is left when it begins."""
    steps: int | None = None
    """It ends after so many steps, if time does not run out first."""
    settled: float = math.inf
    """From this share on, the network trains as it will be used: batch statistics are fixed."""


def run_stage(
    network: Network,
    stage: Stage,
    most_steps: int | None,
    seconds: float,
    after_step: Callable[[float], object],
    had: tuple[int, float] = (0, 0),
) -> int:
    """Train, and return the steps taken. `after_step` gets the loss.

    A stage that is resumed has `had` some of its steps and seconds.
    """
    most_steps = most_steps or stage.steps
    device, began = network.device, time.monotonic() - had[1]
    replica = distributed.in_step(network)
    scaler = torch.GradScaler(device.type, enabled=fast_dtype(device) == torch.float16)

    def done(steps: int) -> float:
        """The same in every process, so that all take the same steps at the same rate."""
        by_time = (time.monotonic() - began) / max(seconds, 1e-9)
        by_steps = (had[0] + steps) / most_steps if most_steps else 0
        return min(max(distributed.gather(max(by_time, by_steps))), 1)

    def step(engine: Engine, batch: Batch) -> float:
        share = done(engine.state.iteration - 1)
        for group in stage.optimiser.param_groups:
            group["lr"] = stage.rate(share)
        network.train(share < stage.settled)
        stage.optimiser.zero_grad()
        images, targets = (tensor.to(device) for tensor in batch)
        with mixed_precision(device):
            logits = replica(images)
        loss = stage.loss(logits, targets)
        if not loss.isfinite():
            raise DivergedError("Training diverged: the loss is not finite. No model was saved.")
        torch.autograd.backward(scaler.scale(loss))
        scaler.step(stage.optimiser)
        scaler.update()
        return loss.item()

    trainer = Engine(step)

    @trainer.on(Events.ITERATION_COMPLETED)
    def keep_time(engine: Engine) -> None:
        share = done(engine.state.iteration)
        after_step(engine.state.output)  # type: ignore[arg-type]
        if share >= 1:
            engine.terminate()

    trainer.run(stage.batch() for _ in itertools.count())
    network.eval()
    return had[0] + trainer.state.iteration
