"""Workspaces of demo cases, and a few steps of a recipe."""

from dataclasses import replace

import numpy as np

import gliomark
from gliomark.cases.studies import find_cases
from gliomark.training.engine import run_stage
from gliomark.training.plan import annotated_by_role
from gliomark.training.recipe import Cohort


def annotate(workspace, demo, ellipses=(), scribbles=(), dense=()):
    for number in {*ellipses, *scribbles, *dense}:
        case = gliomark.load_case(demo / f"studies/demo-{number}")
        if number in ellipses:
            workspace.save_ellipses(
                case, gliomark.load_ellipses(demo / f"marks/{case.id}/ellipses.json")
            )
        if number in scribbles:
            workspace.save_scribbles(
                case, gliomark.load_scribbles(demo / f"marks/{case.id}/scribbles.nii.gz")
            )
        if number in dense:
            workspace.save_label(case, gliomark.load_label(demo / f"labels/{case.id}.nii.gz"))
    return workspace


def cohort_of(workspace, demo):
    cases = annotated_by_role(find_cases(demo / "studies"), workspace)["train"]
    return Cohort(cases, workspace, np.random.default_rng(0))


def take_steps(network, stage, batch, steps):
    """The first and last loss of some steps on one batch."""
    losses = []
    run_stage(network, replace(stage, batch=lambda: batch), steps, 1e6, losses.append)
    assert len(losses) == steps
    return losses[0], losses[-1]
