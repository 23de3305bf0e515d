"""Check that a workspace can be written to, and that what it holds can be read."""

import os
import shutil
from collections.abc import Collection

from gliomark.cases.case import Case
from gliomark.diagnosis.finding import Findings
from gliomark.training.catalogue import MODELS
from gliomark.workspace.workspace import Workspace

_LITTLE_ROOM_GB = 1


def examine_workspace(workspace: Workspace, findings: Findings) -> str:
    """Gives a summary."""
    free, served = shutil.disk_usage(workspace.path).free / 1e9, []
    if free < _LITTLE_ROOM_GB:
        findings.problem("workspace", f"Its disk has only {free:.2f} GB free.")
    if not os.access(workspace.path, os.W_OK):
        findings.problem("workspace", "This user may not write to it.")
    for name in MODELS:
        with findings.trying(f"model {name}"):
            if model := workspace.models.served(name):
                served.append(str(model.version))
    return (
        f"{len(workspace.annotated())} cases with saved work, serving "
        f"{', '.join(served) or 'nothing'}, {free:.0f} GB free"
    )


def examine_saved(workspace: Workspace, case: Case, findings: Findings) -> None:
    for read in (workspace.marks, workspace.label):
        with findings.trying(case.id):
            read(case)


def examine_orphans(workspace: Workspace, cases: Collection[str], findings: Findings) -> None:
    for name in sorted(workspace.annotated().difference(cases)):
        findings.problem(name, "It has saved work, but no scans in the studies. Was it renamed?")
