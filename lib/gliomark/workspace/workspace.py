"""The folder that holds everything gliomark writes."""

import hashlib
import json
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from filelock import FileLock

from gliomark.atomic import write_file
from gliomark.cases.studies import WORKSPACE_MARKER
from gliomark.errors import InputError
from gliomark.workspace.annotations import Annotations
from gliomark.workspace.galleries import Galleries
from gliomark.workspace.models import Models

FORMAT = 1
VALIDATION_EVERY = 5


class Workspace(Annotations):
    """Opens a workspace, and creates it if the folder is missing or empty."""

    def __init__(self, path: str | PathLike[str] = "gliomark-workspace") -> None:
        super().__init__(Path(path).absolute())
        marker = self.path / WORKSPACE_MARKER
        if not marker.exists():
            # Another process may be making it at this moment.
            if (self.path.is_file() or any(self.path.glob("[!.]*"))) and not marker.exists():
                raise InputError(f"{path} is not a workspace, and not an empty folder either.")
            write_file(marker, json.dumps({"format": FORMAT}).encode())
        try:
            found = int(json.loads(marker.read_bytes())["format"])
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{marker} is damaged. Restore it from a backup.") from error
        if found > FORMAT:
            raise InputError(
                f"The workspace {path} has format {found}, and this gliomark reads up to "
                f"{FORMAT}. Upgrade gliomark."
            )
        self.models = Models(self.path / "models")
        self.galleries = Galleries(self.path / "filters")

    def roles(self, patients: Iterable[str], *, validate: bool = True) -> dict[str, str]:
        """Each patient's role, `train` or `validation`. Given once, it never changes.

        Without `validate`, none of the new patients is kept for validation.
        """
        path = self.path / "roles.json"
        with FileLock(self.path / ".roles.lock"):
            roles: dict[str, str] = json.loads(path.read_bytes()) if path.exists() else {}
            new = scattered(set(patients) - roles.keys())
            for patient in new:
                kept = validate and not (len(roles) + 1) % VALIDATION_EVERY
                roles[patient] = "validation" if kept else "train"
            if new:
                write_file(path, json.dumps(roles, indent=1).encode())
        return roles


def scattered(names: Iterable[str]) -> list[str]:
    """Distinct names in a fixed order that, unlike their own, follows no site or date."""
    return sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())


def open_workspace(workspace: Workspace | str | PathLike[str], studies: Path) -> Workspace:
    """Open the workspace that goes with a studies folder, which must stay untouched."""
    path = workspace.path if isinstance(workspace, Workspace) else Path(workspace)
    if path.resolve().is_relative_to(studies.resolve()):
        raise InputError(
            f"The workspace {path} lies inside the studies folder, which is never written to. "
            "Choose another with --workspace."
        )
    return workspace if isinstance(workspace, Workspace) else Workspace(path)


def existing_workspace(workspace: Workspace | str | PathLike[str]) -> Workspace:
    """Open a workspace to read from, so that a mistyped name does not make an empty one."""
    if isinstance(workspace, Workspace):
        return workspace
    if not (Path(workspace) / WORKSPACE_MARKER).exists():
        raise InputError(f"{workspace} is not a workspace.")
    return Workspace(workspace)
