"""One thing that is wrong, or worth knowing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from gliomark.errors import describe_failure


@dataclass(frozen=True)
class Finding:
    subject: str
    """A case, a folder or a package."""
    text: str


@dataclass
class Findings:
    problems: list[Finding] = field(default_factory=list)
    """Each keeps something from being used."""
    notes: list[Finding] = field(default_factory=list)

    def problem(self, subject: str, text: str) -> None:
        if (finding := Finding(subject, text)) not in self.problems:
            self.problems.append(finding)

    def note(self, subject: str, text: str) -> None:
        self.notes.append(Finding(subject, text))

    @contextmanager
    def trying(self, subject: str) -> Iterator[None]:
        """Whatever goes wrong within is a problem, and the examination goes on."""
        try:
            yield
        except Exception as error:
            self.problem(subject, describe_failure(error))
