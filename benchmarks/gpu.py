"""Training and segmenting on whatever device there is: `python -m benchmarks.gpu`."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

import gliomark
from benchmarks import data
from gliomark.cases.studies import find_cases
from gliomark.networks.device import best_device
from gliomark.training.auto import GPU_PATCHES, AutoRecipe
from gliomark.training.engine import Batch, run_stage
from gliomark.training.options import Options
from gliomark.training.recipe import Cohort
from gliomark.training.replay import replaying


def main() -> None:
    on_gpu = best_device().type == "cuda"
    print(torch.cuda.get_device_name() if on_gpu else "CPU", "\n\n| Work | Median |\n|---|---|")
    name = data.split()["test"][0]
    with tempfile.TemporaryDirectory() as folder:
        workspace = data.held_out_workspace(folder)
        case = gliomark.load_case(data.DATA / "brats", name)
        for title, ellipses in (("One ellipse", 1), ("No marks", 0)):
            drawn = gliomark.load_ellipses(data.ellipses(name))[:ellipses]
            _row(title, partial(gliomark.segment, case, drawn, workspace=workspace), 5)

        cases = find_cases(data.DATA / "brats")
        chosen = {name: cases[name] for name in data.split()["train"][:3]}
        cohort = Cohort(chosen, workspace, np.random.default_rng(0))
        recipe = AutoRecipe(cohort, Options(steps=1), None)
        recipe.patches = GPU_PATCHES
        (stage,) = recipe.stages()
    steps, ready = 100 if on_gpu else 2, stage.batch()

    def step(title: str, batch: Callable[[], Batch]) -> None:
        timed = replace(stage, batch=batch)
        _row(title, partial(run_stage, recipe.network, timed, steps, np.inf, float), 3, steps)

    step("A training step on eight 112 mm patches that are ready", lambda: ready)
    step("The same, cutting each batch first", stage.batch)
    with replaying(stage.batch, 0) as replayed:
        step("The same, on the latest patches, while a thread cuts more", replayed)


def _row(title: str, work: Callable[[], object], repeats: int, count: int = 1) -> None:
    """The first run warms up. All the work ends by reading a result, so a GPU has finished."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append((time.perf_counter() - began) / count)
    print(f"| {title} | {1000 * statistics.median(times[1:]):.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
