"""Writes that a crash leaves either whole or absent."""

import errno
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path


def write_file(path: Path, content: bytes) -> None:
    """Create or replace a file."""
    _make_folder(path.parent)
    partial = _partial_in(path.parent)
    try:
        _write(partial, content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(path.parent)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Create a folder whole. In one that exists, replace these files, in order."""
    staged = folder if folder.exists() else _partial_in(folder.parent)
    try:
        for name, content in files.items():
            write_file(staged / name, content)
        if staged != folder:
            staged.rename(folder)
            _sync_folder(folder.parent)
    finally:
        if staged != folder:
            shutil.rmtree(staged, ignore_errors=True)


def add_version(folder: Path, files: Mapping[str, bytes]) -> int:
    """Put files in the next numbered subfolder. Two writers at once get two numbers."""
    _make_folder(folder)
    partial = _partial_in(folder)
    partial.mkdir()
    try:
        for name, content in files.items():
            _write(partial / name, content)
        _sync_folder(partial)
        while True:
            number = max(versions(folder), default=0) + 1
            try:
                partial.rename(version_folder(folder, number))
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
            else:
                _sync_folder(folder)
                return number
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def versions(folder: Path | str) -> list[int]:
    try:
        names = os.listdir(folder)  # noqa: PTH208  (making each a Path takes longer than this)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(int(name) for name in names if name.isdecimal())


def version_name(number: int) -> str:
    return f"{number:04d}"


def version_folder(folder: Path, number: int) -> Path:
    return folder / version_name(number)


def _make_folder(folder: Path) -> None:
    """A file outlasts a power cut only if each new folder above it does."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _partial_in(folder: Path) -> Path:
    return folder / f".partial-{uuid.uuid4().hex}"


def _write(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
