"""The cases that still need a person, and who has been handed which."""

import time

from gliomark.cases.studies import CaseFiles
from gliomark.workspace.annotations import Tag
from gliomark.workspace.workspace import Workspace

HOLD_SECONDS = 2 * 3600


def candidates(cases: dict[str, CaseFiles], workspace: Workspace) -> list[str]:
    """The cases with nothing saved; failing that, those with no final label; failing that, all."""
    usable = [name for name, files in cases.items() if not files.problem]
    unlabelled = [name for name in usable if not cases[name].labels]
    saved = workspace.saved_tags()
    return (
        [name for name in unlabelled if name not in saved]
        or [name for name in unlabelled if Tag.FINAL not in saved[name]]
        or usable
    )


class Holds:
    """A case stays with a user for two hours from when it was handed out or last worked on."""

    def __init__(self) -> None:
        self._holds: dict[str, tuple[str, float]] = {}

    def take(self, case: str, user: str) -> None:
        """Hold a case, unless another user does."""
        if self.holder(case) in (None, user):
            self._holds[case] = user, time.monotonic()

    def renew(self, case: str, user: str) -> None:
        """Segmenting takes no hold, or a script that runs every case would hold them all."""
        if self.holder(case) == user:
            self.take(case, user)

    def holder(self, case: str) -> str | None:
        user, since = self._holds.get(case, (None, 0))
        return user if time.monotonic() - since < HOLD_SECONDS else None

    def open_to(self, user: str, cases: list[str]) -> tuple[list[str], list[str]]:
        """Those that no one holds, and the user's own, the longest held first."""
        holders = {case: self.holder(case) for case in self._holds.copy()}
        own = [case for case in cases if holders.get(case) == user]
        free = [case for case in cases if holders.get(case) is None]
        return free, sorted(own, key=lambda case: self._holds[case][1])
