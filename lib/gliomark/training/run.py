"""One training run, from a workspace's annotations to a stored and perhaps served model."""

import pkgutil
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch

from gliomark import distributed
from gliomark.cases.studies import CaseFiles
from gliomark.errors import ConflictError, DivergedError
from gliomark.networks.device import best_device, fast_dtype
from gliomark.networks.model import Model
from gliomark.networks.starter import STARTER, starter_record
from gliomark.training.catalogue import trainable
from gliomark.training.checkpoint import Checkpoint
from gliomark.training.engine import Stage, run_stage
from gliomark.training.gate import FEWEST_CASES, compare
from gliomark.training.judge import Judge
from gliomark.training.options import Options
from gliomark.training.plan import annotated_by_role, starting_point
from gliomark.training.progress import Progress
from gliomark.training.recipe import Cohort, Recipe, merge_notes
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
    """Train until `options.minutes` after `began` (a Unix time), and return the model's record.

    Under torchrun every process trains, and process 0 validates and stores the model.
    """
    first = starting_point(name, options, workspace, source)
    seed = options.seed + distributed.rank()
    seconds, rng = 60 * options.minutes, np.random.default_rng(seed)
    torch.manual_seed(seed)
    by_role = with_test_cases(
        annotated_by_role(cases, workspace), getattr(options, "split", "workspace")
    )
    cohort = Cohort(by_role["train"], workspace, rng)
    start = first[0].models.load(name, first[1]) if first else None
    served = workspace.models.served(name)
    inherited = _patients_seen(first[0].models.record(name, first[1]) if first else None)
    familiar = inherited | _patients_seen(workspace.models.served_record(name))
    new_to_both = {n: f for n, f in by_role["validation"].items() if f.patient not in familiar}
    held_out = Cohort(new_to_both, workspace, rng)
    most = 0 if distributed.rank() else int(np.clip(seconds // 30, FEWEST_CASES, 16))
    judge = Judge(held_out, most)
    progress = Progress(best_metric=0.0)
    try:
        recipe: Recipe[Any] = pkgutil.resolve_name(trainable(name).recipe)(cohort, options, start)
        checkpoint = Checkpoint(recipe, cohort, options, progress)
        began -= checkpoint.seconds
        judged = len(judge.candidates) * (2.5 if served else 1.5) + 1.5 * len(by_role["test"])
        reserve = recipe.seconds_per_case * judged + 0.3
        deadline = began + seconds - reserve
        steps = _run_stages(
            recipe, judge, options.steps, began, deadline, progress, report, checkpoint
        )
    except DivergedError:
        checkpoint.discard()
        raise
    except ConflictError as error:
        raise ConflictError(" ".join([str(error), *list(cohort.skipped.values())[:3]])) from error

    merge_notes(recipe, cohort)
    if distributed.rank():
        return distributed.gather(dict[str, Any]())[0]
    model = Model(recipe.network.eval(), recipe.tissues)
    verdict = compare(judge, model, served)
    asked = options.promote == "always"
    promoted, scores = verdict.promoted or asked, verdict.scores["without marks"]
    seen = {cases[case].patient for case in cohort.used}
    if recipe.start:
        seen |= _patients_seen(starter_record()) if recipe.start.version == STARTER else inherited
    unseen = {case: files for case, files in by_role["test"].items() if files.patient not in seen}
    test = score_on_nine_slices(model, unseen, workspace) if by_role["test"] else None
    record = {
        "trained": datetime.now(UTC).isoformat(timespec="seconds"),
        "options": options.model_dump(mode="json"),
        "started_from": recipe.start and recipe.start.version,
        "device": f"{best_device().type}, {fast_dtype(best_device())}",
        "processes": distributed.size(),
        "seconds": round(time.time() - began, 1),
        "steps": steps,
        "resumed": checkpoint.resumed,
        "train_cases": sorted(cohort.used),
        "validation_cases": sorted(held_out.used),
        "skipped_cases": cohort.skipped | held_out.skipped,
        "patients_seen": sorted(seen),
        "validation": scores,
        "validation_with_marks": verdict.scores.get("with marks"),
        "compared_with": served and {"model_version": served.version, **verdict.rival},
        "curve": progress.curve,
        "test": test,
        "promoted": promoted,
        "undecided": verdict.undecided and not asked,
        "reason": "Promotion was asked for." if asked and not verdict.promoted else verdict.reason,
    }
    number = workspace.models.add(name, model, record)
    if promoted:
        workspace.models.promote(name, number)
    checkpoint.discard()
    progress.advance(1, "done", scores["WT"])
    report(progress)
    return distributed.gather(workspace.models.record(name, number))[0]


def _patients_seen(record: dict[str, Any] | None) -> set[str]:
    return set(record["patients_seen"]) if record else set()


def _run_stages(
    recipe: Recipe[Any],
    judge: Judge,
    most_steps: int,
    began: float,
    deadline: float,
    progress: Progress,
    report: Callable[[Progress], None],
    checkpoint: Checkpoint,
) -> dict[str, int]:
    validated, validating = time.time(), recipe.seconds_per_case * len(judge.candidates)
    steps = checkpoint.finished
    for stage in recipe.stages():
        if stage.name in steps:
            continue
        had = checkpoint.enter(stage.optimiser)

        def after_step(loss: float, stage: Stage = stage) -> None:
            nonlocal validated, validating
            now, dice = time.time(), None
            # Validation along the way is only for the progress bar, so it gets a 30th of the time.
            if now - validated > 30 * validating > 0 and deadline - now > 5 * validating:
                dice = judge.score([(Model(recipe.network, recipe.tissues), False)])[0]["WT"]
                validated, validating = time.time(), time.time() - now
            progress.advance(
                min((now - began) / max(deadline - began, 1e-9), 0.99), stage.name, dice, loss
            )
            report(progress)
            checkpoint.keep(stage.optimiser, now - began)

        seconds = stage.share * (deadline - time.time() + had[1])
        steps[stage.name] = run_stage(recipe.network, stage, most_steps, seconds, after_step, had)
    return steps
