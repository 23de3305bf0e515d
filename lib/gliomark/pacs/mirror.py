"""A PACS's studies as prepared cases in the workspace."""

import logging
import os
import shutil
import threading
from dataclasses import replace

from pydicom import Dataset

from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError, NotFoundError
from gliomark.pacs.cache import Cache, signature
from gliomark.pacs.client import Pacs
from gliomark.pacs.state import state_of
from gliomark.preparation.batch import prepare_one
from gliomark.preparation.choices import parse_choices
from gliomark.preparation.dicom import arrange
from gliomark.preparation.origin import Origin, origin_of, read_record
from gliomark.preparation.raw import case_id_of, dicom_studies
from gliomark.preparation.recognition import UNKNOWN, recognise
from gliomark.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

KEPT_UNMARKED = 50


class Mirror:
    """`studies` gives each case's StudyInstanceUID, the newest study first."""

    def __init__(
        self, pacs: Pacs, workspace: Workspace, choose: list[str], cache_bytes: float
    ) -> None:
        self.pacs, self.workspace = pacs, workspace
        self.cache = Cache(pacs, workspace.path / "pacs" / "files", cache_bytes)
        self.prepared = workspace.path / "prepared"
        self.prepared.mkdir(exist_ok=True)
        self._preparing = threading.Lock()
        self._failed: dict[tuple[str, ...], str] = {}
        self.relist()
        self._choices = parse_choices(choose, self.studies)

    def relist(self) -> None:
        found = sorted(self.pacs.studies(), key=lambda s: s.get("StudyDate") or "", reverse=True)
        self.studies: dict[str, str] = {case_id_of(s): str(s.StudyInstanceUID) for s in found}

    def case_of(self, uid: str) -> str:
        """The case that a study, or any series of it, belongs to."""
        named = self.pacs.series(SeriesInstanceUID=uid) if uid not in self.studies.values() else []
        study = named[0].StudyInstanceUID if named else uid
        if study not in self.studies.values():
            new = self.pacs.studies(StudyInstanceUID=study)
            self.studies = {case_id_of(s): str(s.StudyInstanceUID) for s in new} | self.studies
        if (case := next((c for c, s in self.studies.items() if s == study), None)) is None:
            raise NotFoundError(f"The PACS has no MR study, or series of one, with the UID {uid}.")
        return case

    def is_prepared(self, case: str) -> bool:
        return read_record(self.prepared / case) is not None

    def has_work(self, case: str) -> bool:
        return bool(self.workspace.tags(case)) or self.workspace.has_drafts(case)

    def prepare(self, case: str) -> str | None:
        """Fetch and prepare a study, unless that is done. Returns why it cannot be prepared.

        A case with marks stays as it is, also if series were added: its marks would not fit.
        """
        series = [s for s in self.pacs.series(self.studies[case]) if s.get("Modality") == "MR"]
        listing = sorted(map(signature, series))
        if not self._is_current(case, listing):
            with self._preparing:
                # One that failed is tried again when more of it has arrived.
                problem = self._failed.get(attempt := (case, *listing))
                if not problem and not self._is_current(case, listing):
                    problem = self._make(case, series)
                if problem:
                    self._failed[attempt] = problem
                    return problem
                with state_of(self.workspace, case) as state:
                    state.prepared_from = listing
                self._trim()
        os.utime(self.prepared / case)
        return None

    def origin(self, files: CaseFiles, series_uid: str) -> tuple[Sequence, Origin]:
        """A series as a viewer has it, and the sequence that stands for it.

        A series that is no part of the case is taken to lie as its first sequence does.
        """
        origins = {s: origin for s in files.sequences if (origin := origin_of(files, s))}
        for sequence, origin in origins.items():
            if origin.series_uid == series_uid:
                return sequence, origin
        (sequence, first), study = next(iter(origins.items())), self.studies[files.id]
        wanted = self.pacs.series(study, SeriesInstanceUID=series_uid)
        if not wanted or wanted[0].get("Modality") != "MR":
            return sequence, first
        with self.cache.holding(files.id, study, wanted):
            (other,) = dicom_studies(self.cache.place(files.id, series_uid))[0].series
        try:
            if len(other.frames) < 2:
                raise InputError("it is a single slice")
            grid = arrange(other.frames)[1]
        except InputError as error:
            raise InputError(f"No label can lie on the series {other}: {error}.") from error
        place = {"shape": grid.shape, "affine": grid.affine.tolist(), "series_uid": series_uid}
        return sequence, first.model_copy(update=place)

    def _is_current(self, case: str, listing: list[str]) -> bool:
        with state_of(self.workspace, case) as state:
            unchanged = state.prepared_from == listing
        return self.is_prepared(case) and (unchanged or self.has_work(case))

    def _make(self, case: str, series: list[Dataset]) -> str | None:
        chosen = any(choice.case == case for choice in self._choices)
        wanted = [one for one in series if chosen or _may_serve(one)]
        if not wanted:
            return f"{case} has no series that may be a FLAIR, T1ce, T2 or T1."
        with self.cache.holding(case, self.studies[case], wanted) as folder:
            found = dicom_studies(folder)
            if len(found) != 1:
                return f"The files of {case} name {len(found)} patients, where one was expected."
            # A PACS may list a patient otherwise than the files do, after a correction.
            outcome = prepare_one(replace(found[0], id=case), self._choices, self.prepared)
        logger.info("%s", outcome)
        return outcome.problem

    def _trim(self) -> None:
        folders = [f for f in self.prepared.iterdir() if f.name in self.studies]
        spare = [folder for folder in folders if not self.has_work(folder.name)]
        for folder in sorted(spare, key=lambda f: -f.stat().st_mtime)[KEPT_UNMARKED:]:
            shutil.rmtree(folder)


def _may_serve(series: Dataset) -> bool:
    """Diffusion and perfusion are most of a study's bytes, and their descriptions tell them."""
    verdict = recognise(str(series.get("SeriesDescription") or ""))
    return isinstance(verdict, Sequence) or verdict == UNKNOWN
