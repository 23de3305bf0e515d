"""One training run, from a workspace's annotations to a stored and perhaps served model."""

import pkgutil
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch

from gliomark.cases.studies import CaseFiles
from gliomark.errors import ConflictError
from gliomark.networks.device import best_device, fast_dtype
from gliomark.networks.model import Model
from gliomark.training.catalogue import trainable
from gliomark.training.engine import run_stage
from gliomark.training.judge import Judge, verdict
from gliomark.training.options import Options
from gliomark.training.plan import annotated_by_role, check_start
from gliomark.training.progress import Progress
from gliomark.training.recipe import Cohort, Recipe
from gliomark.workspace.workspace import Workspace

_SECONDS_PER_VALIDATION_CASE = 0.6


def run_training(
    cases: dict[str, CaseFiles],
    workspace: Workspace,
    name: str,
    options: Options,
    report: Callable[[Progress], None],
    began: float,
) -> dict[str, Any]:
    """Train until `options.minutes` after `began` (a Unix time), and return the model's record."""
    check_start(options)
    seconds, rng = 60 * options.minutes, np.random.default_rng(options.seed)
    torch.manual_seed(options.seed)
    by_role = annotated_by_role(cases, workspace)
    cohort = Cohort(by_role["train"], workspace, rng)
    held_out = Cohort(by_role["validation"], workspace, rng)

    number = workspace.models.served_number(name)
    start = workspace.models.load(name, number) if number and options.start == "current" else None
    judge = Judge(held_out, most=int(np.clip(seconds // 20, 2, 16)))
    served = workspace.models.served(name)
    reserve = _SECONDS_PER_VALIDATION_CASE * len(judge.examples) * (2 if served else 1) + 0.3
    progress = Progress(best_metric=0.0)
    try:
        recipe: Recipe[Any] = pkgutil.resolve_name(trainable(name).recipe)(cohort, options, start)
        steps = _run_stages(recipe, judge, began, began + seconds - reserve, progress, report)
    except ConflictError as error:
        raise ConflictError(" ".join([str(error), *list(cohort.skipped.values())[:3]])) from error

    model = Model(recipe.network.eval(), recipe.tissues)
    scores = judge.score(model)
    promoted, reason = verdict(model, scores, served, judge.score(served) if served else {})
    if options.promote == "always":
        promoted, reason = True, f"Promotion was asked for. {reason}"
    record = {
        "trained": datetime.now(UTC).isoformat(timespec="seconds"),
        "options": options.model_dump(mode="json"),
        "started_from": start.version if start else None,
        "device": f"{best_device().type}, {fast_dtype(best_device())}",
        "seconds": round(time.time() - began, 1),
        "steps": steps,
        "train_cases": sorted(cohort.used),
        "validation_cases": sorted(held_out.used),
        "skipped_cases": cohort.skipped | held_out.skipped,
        "validation": scores,
        "promoted": promoted,
        "reason": reason,
    }
    number = workspace.models.add(name, model, record)
    if promoted:
        workspace.models.promote(name, number)
    progress.advance(1, "done", scores["WT"])
    report(progress)
    return workspace.models.record(name, number)


def _run_stages(
    recipe: Recipe[Any],
    judge: Judge,
    began: float,
    deadline: float,
    progress: Progress,
    report: Callable[[Progress], None],
) -> dict[str, int]:
    validated, validating = time.time(), _SECONDS_PER_VALIDATION_CASE * len(judge.examples)
    steps = {}
    for stage in recipe.stages():

        def after_step(_: float, loss: float, stage_name: str = stage.name) -> None:
            nonlocal validated, validating
            now, dice = time.time(), None
            # Validation along the way is only for the progress bar, so it gets a 30th of the time.
            if now - validated > 30 * validating > 0 and deadline - now > 5 * validating:
                dice = judge.score(Model(recipe.network, recipe.tissues))["WT"]
                validated, validating = time.time(), time.time() - now
            progress.advance(
                min((now - began) / max(deadline - began, 1e-9), 0.99), stage_name, dice, loss
            )
            report(progress)

        seconds = stage.share * (deadline - time.time())
        steps[stage.name] = run_stage(recipe.network, stage, seconds, after_step)
    return steps
