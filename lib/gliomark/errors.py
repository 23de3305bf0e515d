"""The errors that a user can cause. Each message names the cause and, where it can, the cure."""


class InputError(ValueError):
    """A file, mark or option cannot be used."""


class NotFoundError(InputError):
    """A case, label or model does not exist."""


class ConflictError(InputError):
    """The request is sound, but the workspace is not in a state to serve it."""


class UnpreparedError(InputError):
    """The scans are raw: DICOM, unregistered, or with a skull."""


class LimitError(InputError):
    """The input is past a stated limit."""
