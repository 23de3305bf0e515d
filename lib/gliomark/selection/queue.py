"""The cases that still need a person."""

from gliomark.cases.studies import CaseFiles
from gliomark.workspace.annotations import Tag
from gliomark.workspace.workspace import Workspace


def candidates(cases: dict[str, CaseFiles], workspace: Workspace) -> list[str]:
    """The cases with nothing saved; failing that, those with no final label; failing that, all."""
    usable = [name for name, files in cases.items() if not files.problem]
    unlabelled = [name for name in usable if not cases[name].labels]
    saved = workspace.annotated()
    return (
        [name for name in unlabelled if name not in saved]
        or [name for name in unlabelled if Tag.FINAL not in workspace.tags(name)]
        or usable
    )
