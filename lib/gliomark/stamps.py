"""Tell whether a file or folder has changed, without reading it."""

import os
import time
from typing import NamedTuple

# FAT and some network file systems keep time to two seconds.
_TICK_NS = 2 * 10**9


class Stamp(NamedTuple):
    inode: int
    modified: int
    changed: int

    @property
    def recent(self) -> bool:
        """Whether a change that is made now could leave it as it is."""
        return any(abs(time.time_ns() - ns) < _TICK_NS for ns in (self.modified, self.changed))


def stamp(path: str | os.PathLike[str]) -> Stamp | None:
    """None if there is nothing at the path."""
    try:
        status = os.stat(path)  # noqa: PTH116  (making a Path takes longer than this)
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
