"""What a run keeps as it goes, so that the same run, asked for again, goes on from there."""

import hashlib
import json
import logging
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any

import safetensors
import torch
from torch import Tensor

from gliomark import distributed
from gliomark.atomic import write_file
from gliomark.networks.tensor_files import decode_tensors, encode_tensors
from gliomark.training.options import Options
from gliomark.training.progress import Progress
from gliomark.training.recipe import Cohort, Recipe, merge_notes
from gliomark.workspace.annotations import Tag

logger = logging.getLogger(__name__)

LONGEST_PAUSE = 60.0
"""The most seconds between two checkpoints. A short run keeps one for each 20th of its time."""
KEPT = 5
"""How many unfinished runs a workspace remembers."""
_STATE = "state.json"


class Checkpoint:
    """Making one restores the recipe's network and `progress`, if the same run was cut short.

    Runs are the same if their network, first weights and options are.
    """

    def __init__(
        self, recipe: Recipe[Any], cohort: Cohort, options: Options, progress: Progress
    ) -> None:
        self._recipe, self._cohort, self._progress = recipe, cohort, progress
        run = [recipe.network.settings, recipe.start and recipe.start.version]
        key = _digest([*run, options.model_dump(mode="json", exclude={"promote", "resume"})])
        self._path = cohort.workspace.path / "checkpoints" / f"{key}.safetensors"
        self._pause, self._kept = min(60 * options.minutes / 20, LONGEST_PAUSE), time.monotonic()
        self._moments: dict[int, dict[str, Tensor]] = {}
        self.resumed: dict[str, Any] | None = None
        """For the model's record: how far the earlier run had come."""
        self.seconds = 0.0
        """How much of the time budget the earlier run has used."""
        self.finished: dict[str, int] = {}
        """The steps of each stage that is over."""
        self._stage_seconds = self._entered = 0.0
        if options.resume:
            self._restore()

    def enter(self, optimiser: torch.optim.Optimizer) -> tuple[int, float]:
        """Begin a stage that is not `finished`. Gives the steps and seconds that it has had."""
        if self._moments:
            parameters = [p for group in optimiser.param_groups for p in group["params"]]
            for index, moments in self._moments.items():
                # A fused optimiser takes a moment's memory to be in the order of its parameter's.
                moments |= {
                    key: torch.empty_like(parameters[index]).copy_(tensor)
                    for key, tensor in moments.items()
                    if tensor.ndim
                }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": self._moments})
        seconds, self._stage_seconds, self._moments = self._stage_seconds, 0, {}
        self._entered = time.monotonic() - seconds
        return self._progress.steps - sum(self.finished.values()), seconds

    def keep(self, optimiser: torch.optim.Optimizer, seconds: float) -> None:
        """Write, if it is time. `seconds` is how much of the time budget is used."""
        if distributed.gather(time.monotonic() - self._kept)[0] < self._pause:
            return
        merge_notes(self._recipe, self._cohort)
        if distributed.rank():
            return
        state = {
            "work": self._work,
            "seconds": seconds,
            "finished": self.finished,
            "stage_seconds": time.monotonic() - self._entered,
            "progress": asdict(self._progress),
            "used": sorted(self._cohort.used),
            "tissues": self._recipe.tissues,
        }
        tensors = {f"network/{key}": t for key, t in self._recipe.network.state_dict().items()}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{key}": tensor for key, tensor in moments.items()}
        write_file(self._path, encode_tensors(tensors, _STATE, state))
        with suppress(FileNotFoundError):  # Another run may be doing the same.
            for old in sorted(self._path.parent.iterdir(), key=lambda p: p.stat().st_mtime)[:-KEPT]:
                old.unlink()
        self._kept = time.monotonic()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    @cached_property
    def _work(self) -> str:
        """Differs between two runs if anything was saved for a training case in between."""
        saved, cases = self._cohort.workspace.versions, sorted(self._cohort.cases)
        return _digest([[case, *(saved(case, tag) for tag in Tag)] for case in cases])

    def _restore(self) -> None:
        try:
            tensors, state = decode_tensors(self._path.read_bytes(), _STATE)
        except FileNotFoundError:
            return
        except safetensors.SafetensorError:
            logger.warning("%s is damaged, so training starts afresh.", self._path)
            return
        if not set(state["used"]) <= self._cohort.cases.keys():
            return  # It has learned from a case that has since been withdrawn.
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            owner, _, key = name.partition("/")
            parts.setdefault(owner, {})[key] = tensor
        self._recipe.network.load_state_dict(parts.pop("network"))
        self._recipe.tissues |= state["tissues"]
        self._cohort.used.update(state["used"])
        # Or it would draw the same batches over again.
        self._cohort.rng.bit_generator.advance(state["progress"]["steps"] << 64)  # type: ignore[attr-defined]
        same_work = state["work"] == self._work
        self.resumed = {"steps": state["progress"]["steps"], "same_work": same_work}
        # What is left of the time may be too little to learn from work that was saved since.
        if same_work:
            self.seconds, self.finished = state["seconds"], state["finished"]
            self._stage_seconds = state["stage_seconds"]
            vars(self._progress).update(state["progress"])
            self._moments = {int(index): moments for index, moments in parts.items()}


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
