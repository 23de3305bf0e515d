"""One training run, from a workspace's annotations to a stored and perhaps served model."""

import pkgutil
import time
from collections.abc import Callable
from dataclasses import replace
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
from gliomark.training.plan import annotated_by_role, starting_point
from gliomark.training.progress import Progress
from gliomark.training.recipe import Cohort, Recipe
from gliomark.training.splits import score_on_nine_slices, with_test_cases
from gliomark.workspace.workspace import Workspace


def run_training(
    cases: dict[str, CaseFiles],
    workspace: Workspace,
    name: str,
    options: Options,
    report: Callable[[Progress], None],
    began: float,
    source: Workspace | None = None,
) -> dict[str, Any]:
    """Train until `options.minutes` after `began` (a Unix time), and return the model's record."""
    first = starting_point(name, options, workspace, source)
    seconds, rng = 60 * options.minutes, np.random.default_rng(options.seed)
    torch.manual_seed(options.seed)
    by_role = with_test_cases(
        annotated_by_role(cases, workspace), getattr(options, "split", "workspace")
    )
    cohort = Cohort(by_role["train"], workspace, rng)
    held_out = Cohort(by_role["validation"], workspace, rng)

    start = first[0].models.load(name, first[1]) if first else None
    judge = Judge(held_out, most=int(np.clip(seconds // 20, 2, 16)))
    served = workspace.models.served(name)
    progress = Progress(best_metric=0.0)
    try:
        recipe: Recipe[Any] = pkgutil.resolve_name(trainable(name).recipe)(cohort, options, start)
        judged = len(judge.examples) * (2 if served else 1) + 1.5 * len(by_role["test"])
        reserve = recipe.seconds_per_case * judged + 0.3
        steps = _run_stages(
            recipe, judge, options.steps, began, began + seconds - reserve, progress, report
        )
    except ConflictError as error:
        raise ConflictError(" ".join([str(error), *list(cohort.skipped.values())[:3]])) from error

    model = Model(recipe.network.eval(), recipe.tissues)
    scores = judge.score(model)
    promoted, reason = verdict(model, scores, served, judge.score(served) if served else {})
    if options.promote == "always":
        promoted, reason = True, f"Promotion was asked for. {reason}"
    seen = {cases[case].patient for case in cohort.used}
    if first and recipe.start:
        seen |= set(first[0].models.record(name, first[1])["patients_seen"])
    unseen = {case: files for case, files in by_role["test"].items() if files.patient not in seen}
    test = score_on_nine_slices(model, unseen, workspace) if by_role["test"] else None
    record = {
        "trained": datetime.now(UTC).isoformat(timespec="seconds"),
        "options": options.model_dump(mode="json"),
        "started_from": recipe.start and recipe.start.version,
        "device": f"{best_device().type}, {fast_dtype(best_device())}",
        "seconds": round(time.time() - began, 1),
        "steps": steps,
        "train_cases": sorted(cohort.used),
        "validation_cases": sorted(held_out.used),
        "skipped_cases": cohort.skipped | held_out.skipped,
        "patients_seen": sorted(seen),
        "validation": scores,
        "test": test,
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
    most_steps: int,
    began: float,
    deadline: float,
    progress: Progress,
    report: Callable[[Progress], None],
) -> dict[str, int]:
    validated, validating = time.time(), recipe.seconds_per_case * len(judge.examples)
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
        steps[stage.name] = run_stage(
            recipe.network, replace(stage, steps=most_steps or stage.steps), seconds, after_step
        )
    return steps
