"""Prepare every study in a folder, resuming and carrying on past a bad one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from gliomark.errors import InputError, describe_failure
from gliomark.preparation.choices import Choice, choices_behind, parse_choices, select
from gliomark.preparation.origin import Record, read_record
from gliomark.preparation.pipeline import prepare_study
from gliomark.preparation.raw import Study, find_studies


@dataclass(frozen=True)
class Outcome:
    """What became of one study."""

    case: str
    status: Literal["prepared", "already prepared", "failed"]
    record: Record | None = None
    problem: str | None = None

    def __str__(self) -> str:
        if self.record is None:
            return f"{self.case}: {self.problem}"
        used = ", ".join(f"{s.caption} {o.description}" for s, o in self.record.origins.items())
        return " ".join([f"{self.case}: {self.status} from {used}.", *self.record.warnings])


class Batch:
    def __init__(self, raw: Path, choose: str | Iterable[str] = ()) -> None:
        self.raw, self.studies = raw, find_studies(raw)
        if not self.studies:
            raise InputError("The folder holds no DICOM, NIfTI or NRRD scans.")
        self.choices = parse_choices(choose, self.studies)

    def run(
        self, output: Path, on_stage: Callable[[str, str], None] = lambda *_: None
    ) -> Iterator[Outcome]:
        """`on_stage` is told the case and what is being done to it."""
        if output.resolve().is_relative_to(self.raw.resolve()):
            raise InputError("The output lies inside the raw folder, which is never written to.")
        output.mkdir(parents=True, exist_ok=True)
        # Those that are done come first, so that a server can offer them at once.
        for name in sorted(self.studies, key=lambda name: not (output / name).exists()):
            yield prepare_one(self.studies[name], self.choices, output, partial(on_stage, name))


def prepare_one(
    study: Study,
    choices: list[Choice],
    output: Path,
    on_stage: Callable[[str], None] = lambda _: None,
) -> Outcome:
    try:
        return _prepare(study, choices, output / study.id, on_stage)
    # ITK, torch and SciPy each refuse a strange image with types of their own.
    except Exception as error:
        cause = describe_failure(error)
        return Outcome(study.id, "failed", problem=study.identity.redact(cause))


def _prepare(
    study: Study, choices: list[Choice], folder: Path, on_stage: Callable[[str], None]
) -> Outcome:
    record = read_record(folder)
    if record is None and folder.exists() and any(folder.iterdir()):
        raise InputError("Its output folder holds files that were not prepared. Move them away.")
    if record and record.fingerprint == study.fingerprint():
        earlier = {sequence: origin.description for sequence, origin in record.origins.items()}
        choices = choices + choices_behind(study, earlier)
        if {s: str(series) for s, series in select(study, choices).items()} == earlier:
            return Outcome(study.id, "already prepared", record)
    record = prepare_study(study, select(study, choices), folder, on_stage)
    return Outcome(study.id, "prepared", record)
