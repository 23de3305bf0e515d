"""Open raw scans as a case that lies in the patient's own space."""

import logging
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gliomark.cases.case import Case, read_case
from gliomark.cases.geometry import Grid
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.errors import InputError
from gliomark.preparation.batch import Batch, Outcome
from gliomark.preparation.choices import Choice, select
from gliomark.preparation.origin import origin_of
from gliomark.preparation.pipeline import prepare_study
from gliomark.preparation.raw import Study

logger = logging.getLogger(__name__)


def open_folder(folder: Path, on: str | Grid | None, choose: str | Iterable[str]) -> Case:
    batch = Batch(folder, choose)
    if len(batch.studies) > 1:
        raise InputError(f"The folder holds {len(batch.studies)} studies, where one was expected.")
    (study,) = batch.studies.values()
    return open_study(study, on, batch.choices)


def open_study(study: Study, on: str | Grid | None, choices: list[Choice]) -> Case:
    """`on` is the sequence whose space to take, or the grid of marks that were drawn on one."""
    if isinstance(on, str) and on.lower() not in Sequence:
        raise InputError(f"There is no sequence {on!r}. Use {', '.join(Sequence)}.")
    if study.files and origin_of(study.files):
        return _placed(study.files, on)
    selection = select(study, choices)
    if isinstance(on, str) and on.lower() not in selection:
        raise InputError(f"{study.id} has no {Sequence(on.lower()).caption} scan.")
    logger.info("Preparing %s. To keep the prepared scans, use gliomark prepare.", study.id)
    with tempfile.TemporaryDirectory(prefix="gliomark-") as name:
        record = prepare_study(replace(study, files=None), selection, Path(name, "case"))
        logger.info("%s", Outcome(study.id, "prepared", record))
        return _placed(replace(find_cases(Path(name))["case"], id=study.id), on)


def _placed(files: CaseFiles, on: str | Grid | None) -> Case:
    sequences = [Sequence(on.lower())] if isinstance(on, str) else files.sequences
    origins = [origin for sequence in sequences if (origin := origin_of(files, sequence))]
    drawn_on = [o for o in origins if isinstance(on, Grid) and o.grid.has_same_voxels(on)]
    return (drawn_on or origins)[0].place(read_case(files))
