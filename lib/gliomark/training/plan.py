"""What can be checked and settled about a run before any voxel is read."""

from gliomark.cases.studies import CaseFiles
from gliomark.errors import ConflictError
from gliomark.training.options import Options
from gliomark.workspace.workspace import Workspace


def annotated_by_role(
    cases: dict[str, CaseFiles], workspace: Workspace
) -> dict[str, dict[str, CaseFiles]]:
    """The cases with marks or a label, under `train` and `validation`."""
    saved = workspace.annotated()
    annotated = [files for files in cases.values() if files.labels or files.id in saved]
    roles = workspace.roles(files.patient for files in annotated)
    by_role = {
        role: {files.id: files for files in annotated if roles[files.patient] == role}
        for role in ("train", "validation")
    }
    if not by_role["train"]:
        kept = " Those that have are kept for validation." if annotated else ""
        raise ConflictError(
            f"There is nothing to train on: no case has saved marks or a label.{kept}"
        )
    return by_role


def starting_point(
    name: str, options: Options, workspace: Workspace, source: Workspace | None
) -> tuple[Workspace, int] | None:
    """Where the first weights are: a workspace, and the version in it. `source` is for transfer."""
    if options.start == "starter":
        if name != "auto":
            raise ConflictError(f"The starter is an auto model. Start {name} from scratch.")
        return workspace, 0
    if options.start != "transfer":
        number = workspace.models.served_number(name)
        return (workspace, number) if number is not None and options.start == "current" else None
    if source is None:
        raise ConflictError("To transfer, name the other workspace with --transfer-from.")
    if (number := source.models.served_number(name)) is None:
        raise ConflictError(f"The workspace to transfer from serves no {name} model.")
    return source, number
