"""The folder that an export goes to. Only an earlier export's untouched files are replaced."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gliomark.atomic import write_file
from gliomark.errors import ConflictError, InputError


class Destination:
    """Files wait in `staging` until `commit`, so an export that is stopped changes nothing."""

    def __init__(self, folder: Path, staging: Path, record_name: str) -> None:
        self._folder, self._staging, self._record = folder, staging, folder / record_name
        self._written: dict[str, str] = {}
        self._earlier: dict[str, str] = {}
        if self._record.exists(follow_symlinks=False):
            try:
                self._earlier = dict(json.loads(self._record.read_bytes())["sha256"])
            except (ValueError, KeyError, TypeError) as error:
                raise _in_the_way(self._record) from error

    def write(self, name: str, content: bytes) -> str:
        """Stage a file, and return its name."""
        self._check_free(name)
        if (self._staging / name).exists():
            raise InputError(f"Another case is already exported as {name}. Rename one.")
        write_file(self._staging / name, content)
        self._written[name] = hashlib.sha256(content).hexdigest()
        return name

    def commit(self, record: dict[str, Any]) -> None:
        for name in self._written:
            self._check_free(name)
        for name in self._earlier.keys() - self._written.keys():
            if self._is_ours(name):
                (self._folder / name).unlink()
        for name in self._written:
            (self._folder / name).parent.mkdir(exist_ok=True)
            (self._staging / name).replace(self._folder / name)
        write_file(self._record, json.dumps(record | {"sha256": self._written}, indent=1).encode())

    def _check_free(self, name: str) -> None:
        path = self._folder / name
        if path.parent.resolve() != path.parent or path.parent.is_file():
            raise _in_the_way(path.parent)
        if path.exists(follow_symlinks=False) and not self._is_ours(name):
            raise _in_the_way(path)

    def _is_ours(self, name: str) -> bool:
        path = self._folder / name
        if path.resolve() != path or not path.is_relative_to(self._folder) or not path.is_file():
            return False
        return hashlib.sha256(path.read_bytes()).hexdigest() == self._earlier.get(name)


@contextmanager
def open_destination(
    folder: Path, record_name: str, protected: Iterable[tuple[str, Path]]
) -> Iterator[Destination]:
    """`protected` are folders that the destination may not lie in, each with what to call it."""
    real = folder.resolve()
    for name, other in protected:
        if real.is_relative_to(other.resolve()):
            raise InputError(f"{folder} lies inside {name}, which an export never writes to.")
    if real.is_file():
        raise InputError(f"{folder} is a file. An export needs a folder.")
    is_new = not real.exists()
    real.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=real) as staging:
            yield Destination(real, Path(staging), record_name)
    finally:
        if is_new and not any(real.iterdir()):
            real.rmdir()


class OccupiedError(ConflictError):
    """Stops the whole export, where other errors stop one case."""


def _in_the_way(path: Path) -> OccupiedError:
    return OccupiedError(
        f"{path} is in the way: no export wrote it, or it has been changed since. "
        "Move it, or export to another folder."
    )
