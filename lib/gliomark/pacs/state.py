"""What the workspace remembers about a study on the PACS."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock
from pydantic import BaseModel

from gliomark.atomic import write_file
from gliomark.workspace.workspace import Workspace


class State(BaseModel):
    prepared_from: list[str] = []
    """Each MR series' UID and number of files, when the case was prepared."""
    seen: list[str] = []
    """The UIDs of the SEG and SR series that were taken in, passed over or sent."""
    sent: int = 0
    """The newest version of the final label that the PACS has."""


@contextmanager
def state_of(workspace: Workspace, case: str) -> Iterator[State]:
    """Changes are kept even if the block fails, so that nothing is taken in or sent twice."""
    path = workspace.path / "pacs" / "studies" / f"{case}.json"
    with FileLock(path.with_name(f".{case}.lock")):
        state = State.model_validate_json(path.read_bytes()) if path.exists() else State()
        before = state.model_dump_json()
        try:
            yield state
        finally:
            if (after := state.model_dump_json()) != before:
                write_file(path, after.encode())
