"""One simulated campaign: pick cases, mark them, train, score, and go round again."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from gliomark.cases.case import Case, read_case
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError
from gliomark.evaluation.scores import Scores, mean_scores, score_label
from gliomark.marks.label import Label
from gliomark.marks.label_files import read_supplied_label
from gliomark.marks.marks import Marks
from gliomark.marks.simulate import simulate_ellipses, simulate_scribbles
from gliomark.networks.model import Model
from gliomark.networks.starter import starter_record
from gliomark.segmentation.pipeline import segment_case
from gliomark.selection.assessment import assess
from gliomark.selection.informative import Ranking
from gliomark.training.options import Options
from gliomark.training.run import run_training
from gliomark.workspace.workspace import Workspace, scattered

type Kind = Literal["ellipses", "scribbles", "dense"]
type Count = Annotated[int, Field(ge=1)]

EFFORT_MINUTES: dict[Kind, float] = {"ellipses": 0.5, "scribbles": 2, "dense": 45}
"""Assumed, for one case. They scale the plot's axis and nothing else."""


class Plan(BaseModel, frozen=True, extra="forbid"):
    strategies: list[Literal["informative", "random"]] = ["informative", "random"]
    marks: list[Kind] = ["ellipses", "scribbles", "dense"]
    effort: dict[Kind, Annotated[float, Field(gt=0)]] = {}
    rounds: Count = 3
    batch: Count = 3
    seeds: Count = 1
    steps: Count = 200
    start: Literal["starter", "scratch"] = "starter"
    test: list[str] = []


@dataclass(frozen=True)
class Labelled:
    """The cases that may be marked, and those of other patients that models are scored on."""

    pool: dict[str, CaseFiles]
    test: dict[str, CaseFiles]


def split(cases: dict[str, CaseFiles], plan: Plan) -> Labelled:
    """Unless the plan names the test cases, they are those of three patients in ten."""
    usable = {name: files for name, files in cases.items() if files.labels and not files.problem}
    if unknown := set(plan.test) - usable.keys():
        raise InputError(f"There is no labelled case {', '.join(sorted(unknown))}.")
    patients = scattered(files.patient for files in usable.values())
    held = {usable[name].patient for name in plan.test}
    held = held or set(patients[: max(round(0.3 * len(patients)), 1)])
    test = {name: files for name, files in usable.items() if files.patient in held}
    pool = {name: files for name, files in usable.items() if name not in test}
    if len(pool) < plan.rounds * plan.batch:
        raise InputError(
            f"{plan.rounds} rounds of {plan.batch} need {plan.rounds * plan.batch} labelled cases "
            f"beside the {len(test)} test cases, and there are {len(pool)}. A label is a seg file."
        )
    if plan.start == "starter" and (seen := held & set(starter_record()["patients_seen"])):
        raise InputError(
            f"The starter was trained on {min(seen)}, so it cannot be scored on it. "
            "Use --start scratch."
        )
    return Labelled(pool, test)


def campaign(
    cases: Labelled, plan: Plan, strategy: str, kind: Kind, seed: int, folder: Path
) -> Iterator[dict[str, Any]]:
    """A row for each round, and for the starter. With one seed, every strategy draws alike."""
    workspace, rng = Workspace(folder), np.random.default_rng(seed)
    workspace.roles((files.patient for files in cases.pool.values()), validate=False)
    waiting = [str(name) for name in rng.permutation(sorted(cases.pool))]
    marked: dict[str, CaseFiles] = {}
    model = workspace.models.served("auto") if plan.start == "starter" else None

    def row(model: Model) -> dict[str, Any]:
        return {
            "strategy": strategy,
            "marks": kind,
            "seed": seed,
            "cases": len(marked),
            "minutes": len(marked) * (EFFORT_MINUTES | plan.effort)[kind],
            **_score(model, cases.test),
        }

    if model:
        yield row(model)
    for _ in range(plan.rounds):
        chosen = waiting[: plan.batch]
        if strategy == "informative" and model:
            chosen = _most_informative(cases.pool, waiting, model, plan.batch)
        for name in chosen:
            waiting.remove(name)
            files = cases.pool[name]
            _annotate(workspace, read_case(files), read_supplied_label(files), kind, rng)
            marked[name] = replace(files, labels=[])
        options = Options(
            minutes=24 * 60,
            steps=plan.steps,
            start="current" if model else "scratch",
            promote="always",
            seed=seed,
        )
        run_training(marked, workspace, "auto", options, lambda _: None, time.time())
        model = workspace.models.served("auto")
        assert model
        yield row(model)


def _most_informative(
    pool: dict[str, CaseFiles], waiting: list[str], model: Model, count: int
) -> list[str]:
    ranking = Ranking({name: assess(read_case(files), model) for name, files in pool.items()})
    chosen: list[str] = []
    for _ in range(count):
        _, ranked = ranking.order(name for name in waiting if name not in chosen)
        chosen.append(next(ranked)[0])
    return chosen


def _annotate(
    workspace: Workspace, case: Case, label: Label, kind: Kind, rng: np.random.Generator
) -> None:
    """A case with no tumour is accepted as it is, whatever the kind."""
    if kind == "dense" or not label.codes.any():
        workspace.save_label(case, label)
    elif kind == "ellipses":
        workspace.save_ellipses(case, simulate_ellipses(label, rng))
    else:
        workspace.save_scribbles(case, simulate_scribbles(label.on(case.working), case.head, rng))


def _score(model: Model, cases: dict[str, CaseFiles]) -> Scores:
    return mean_scores(
        [
            score_label(
                segment_case(read_case(files), Marks(), model).label, read_supplied_label(files)
            )
            for files in cases.values()
        ]
    )
