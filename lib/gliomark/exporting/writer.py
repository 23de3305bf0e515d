"""What every format has in common."""

from abc import ABC, abstractmethod
from typing import Any

from gliomark.cases.studies import CaseFiles
from gliomark.exporting.destination import Destination
from gliomark.exporting.entry import Entry
from gliomark.exporting.options import Options


class Writer(ABC):
    def __init__(self, destination: Destination, options: Options, cases: list[CaseFiles]) -> None:
        self.destination, self.options, self.cases = destination, options, cases

    @abstractmethod
    def add(self, entry: Entry) -> dict[str, Any]:
        """Write a case, and return what the export's record should say of it."""

    def finish(self) -> list[str]:
        """Write what spans the cases, and return notes for the user."""
        return []
