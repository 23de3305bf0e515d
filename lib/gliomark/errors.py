"""The errors that a user can cause. Each message names the cause and, where it can, the cure."""

import errno
from importlib.util import find_spec

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ADD_DICOM = "pip install --no-deps deepbet==1.0.2 highdicom"
ADD_WITH = {
    "monailabel": ("The server needs", "pip install --no-deps monailabel==0.8.5"),
    "deepbet": ("Raw scans need", _ADD_DICOM),
    "highdicom": ("DICOM and raw scans need", _ADD_DICOM),
}
"""The packages that a plain install leaves out: what needs each, and the command that adds it."""


class InputError(ValueError):
    """A file, mark or option cannot be used."""


class NotFoundError(InputError):
    """A case, label or model does not exist."""


class ConflictError(InputError):
    """The request is sound, but the workspace is not in a state to serve it."""


class DivergedError(ConflictError):
    """Training has ruined its weights."""


class UnpreparedError(InputError):
    """The scans are raw: DICOM, unregistered, or with a skull."""


class UnavailableError(InputError):
    """A PACS cannot be reached, or will not do what it is asked."""


class LimitError(InputError):
    """The input is past a stated limit."""


def describe_missing(package: str) -> str:
    need, command = ADD_WITH[package]
    return f"{need} {package}: {command}"


def require(*packages: str) -> None:
    """Refuse at once, where the import would fail only later or in the background."""
    for package in packages:
        if not find_spec(package):
            raise InputError(describe_missing(package))


def describe_failure(error: BaseException) -> str:
    """What to tell the user of any error. It names no path on a disk, unless an InputError does."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in ADD_WITH:
        return describe_missing(error.name)
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return (
            f"The disk is full ({error.strerror}), so this was not saved. Earlier work is whole. "
            "Make room, and try again."
        )
    if isinstance(error, OSError):
        return f"A file could not be read or written: {error.strerror or error}."
    if is_out_of_memory(error):
        return "There is not enough memory. Close other programs, and try again."
    return f"An unexpected error: {error!r}."


def is_out_of_memory(error: BaseException) -> bool:
    """torch raises a RuntimeError, and only its words say why."""
    words = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(word in str(error) for word in words)
    )
