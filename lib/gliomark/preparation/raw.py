"""Find the studies in a folder of raw scans, and the series of each."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset
from pydicom.config import disable_value_validation
from tqdm import tqdm

from gliomark.cases.case import read_scans
from gliomark.cases.geometry import Array, Grid
from gliomark.cases.images import extension_of
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import WORKSPACE_MARKER, CaseFiles, Source, find_cases
from gliomark.errors import InputError
from gliomark.preparation.dicom import (
    Frame,
    arrange,
    frames_of,
    main_stack,
    read_header,
    read_voxels,
)
from gliomark.preparation.privacy import Identity, digest
from gliomark.preparation.recognition import Verdict, recognise

logger = logging.getLogger(__name__)

_FEWEST_SLICES = 10
_NAMING = ["PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID"]
_NAMING += ["SeriesDescription", "ProtocolName", "SeriesNumber"]


@dataclass(frozen=True, eq=False)
class Series:
    """One scan: DICOM `frames`, or a NIfTI or NRRD `source`."""

    number: str
    description: str
    verdict: Verdict
    frames: list[Frame] = field(default_factory=list)
    source: Source | None = None
    uid: str | None = None

    def __str__(self) -> str:
        return f'{self.number} "{self.description}"'.strip()

    @property
    def paths(self) -> list[Path]:
        return [self.source.path] if self.source else [frame.path for frame in self.frames]

    @property
    def instance_uids(self) -> list[str]:
        ordered = arrange(self.frames)[0] if self.frames else []
        return list(dict.fromkeys(frame.instance_uid for frame in ordered))

    def read(self, sequence: Sequence) -> tuple[Array, Grid]:
        if self.source:
            return read_scans(CaseFiles("", {sequence: self.source}), [sequence])[sequence]
        try:
            if len(self.frames) < _FEWEST_SLICES:
                raise InputError(f"it has only {len(self.frames)} slices")
            frames, grid = arrange(self.frames)
            return read_voxels(frames), grid
        except InputError as error:
            raise InputError(f"{sequence.caption}, series {self}: {error}.") from error


@dataclass(frozen=True, eq=False)
class Study:
    """One visit of one patient, as it was scanned. `id` will be its case's."""

    id: str
    series: list[Series]
    uid: str | None = None
    identity: Identity = field(default_factory=Identity)
    files: CaseFiles | None = None
    """For NIfTI and NRRD scans, which may have a label beside them."""

    def candidates(self, sequence: Sequence) -> list[Series]:
        return [series for series in self.series if series.verdict is sequence]

    def fingerprint(self) -> str:
        paths = {path for series in self.series for path in series.paths}
        stats = {path: path.stat() for path in sorted(paths.union(self.labels))}
        return digest(str([(path, s.st_size, s.st_mtime_ns) for path, s in stats.items()]), 32)

    @property
    def labels(self) -> list[Path]:
        return self.files.labels if self.files else []


def find_studies(folder: Path) -> dict[str, Study]:
    """Every DICOM study and every NIfTI or NRRD case under a folder, by id, in order."""
    studies = [*map(study_of, find_cases(folder).values()), *dicom_studies(folder)]
    return {study.id: study for study in sorted(studies, key=lambda study: study.id)}


def study_of(files: CaseFiles) -> Study:
    series = [
        Series("", source.path.name, sequence, source=source)
        for sequence, source in files.scans.items()
    ]
    for path in files.others:
        name = path.name[: -len(extension_of(path.name) or "")].removeprefix(files.id)
        series.append(Series("", path.name, recognise(name), source=Source(path)))
    return Study(files.id, series, files=files)


# Hospitals' files often bend the standard, and pydicom's warnings would quote their values.
@disable_value_validation()
def dicom_studies(folder: Path) -> list[Study]:
    """Grouped by their tags alone, however the files are spread over folders."""
    headers: dict[str, Dataset] = {}
    frames: dict[str, list[Frame]] = {}
    damaged = 0
    paths = list(_files(folder.absolute()))
    for path in tqdm(paths, "Reading headers", unit="file", leave=False, delay=2):
        header = read_header(path)
        try:
            if header:
                found = frames_of(header, path)
                for keyword in _NAMING if header.SeriesInstanceUID not in headers else ():
                    header.get(keyword)
                headers.setdefault(header.SeriesInstanceUID, header)
                frames.setdefault(header.SeriesInstanceUID, []).extend(found)
        # pydicom parses a value when it is first asked for, and raises many types if it is damaged.
        except Exception:
            header = None
        damaged += not header and path.suffix.lower() in (".dcm", ".ima")
    if damaged:
        logger.warning("%d DICOM files have a damaged header, and were left out.", damaged)

    visits: dict[tuple[str, str], list[Dataset]] = {}
    for header in headers.values():
        key = str(header.get("PatientID") or ""), str(header.get("StudyInstanceUID") or "")
        visits.setdefault(key, []).append(header)
    studies = []
    for (_, uid), members in visits.items():
        identity = Identity.of(members[0])
        series = [_series(header, frames[header.SeriesInstanceUID], identity) for header in members]
        series.sort(key=lambda one: (len(one.number), one.number, one.uid))
        studies.append(Study(case_id_of(members[0]), series, uid, identity))
    return studies


def case_id_of(header: Dataset) -> str:
    visit = digest(str(header.get("StudyInstanceUID") or ""), 6)
    return f"sub-{_patient(header, Identity.of(header))}_ses-{visit}"


def _series(header: Dataset, frames: list[Frame], identity: Identity) -> Series:
    stack = main_stack(frames)
    description = str(header.get("SeriesDescription") or header.get("ProtocolName") or "")
    # The first file may be a plan image, whose tags are not the series'.
    header = (stack and read_header(stack[0].path)) or header
    try:
        verdict = recognise(description, header, stack[0].echo_ms if stack else 0)
    except Exception:  # A time that is not a number, or a damaged value.
        verdict = recognise(description)
    if isinstance(verdict, Sequence) and len(stack) < _FEWEST_SLICES:
        verdict = f"only {len(stack)} slices"
    number, uid = str(header.get("SeriesNumber") or ""), str(header.SeriesInstanceUID)
    return Series(number, identity.redact(description), verdict, stack, uid=uid)


def _patient(header: Dataset, identity: Identity) -> str:
    """The PatientID, unless it gives the name or birth date away. BIDS allows only A–Z and 0–9."""
    given = str(header.get("PatientID") or "")
    if not given:
        # Without an id, two studies are one patient's only if both name and birth date say so.
        person = [header.get("PatientName"), header.get("PatientBirthDate")]
        return digest(str(person if all(person) else header.get("StudyInstanceUID")))
    plain = re.sub(r"[^A-Za-z0-9]", "", given)
    if identity.is_in(given) or identity.is_in(plain):
        return digest(given)
    return plain if plain == given else f"{plain}x{digest(given, 4)}"


def _files(root: Path) -> Iterator[Path]:
    seen: set[str] = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen or WORKSPACE_MARKER in names:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if not name.startswith(".") and not extension_of(name):
                yield Path(folder, name)
