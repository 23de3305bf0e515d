"""Open every case in a studies folder, as the server and training would."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from gliomark.cases.case import Case, read_case, read_scans
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.diagnosis.finding import Findings
from gliomark.marks.label_files import check_on_case, read_supplied_label
lazy from gliomark.preparation.choices import select
lazy from gliomark.preparation.raw import dicom_studies


def examine_studies(
    folder: Path,
    findings: Findings,
    opened: Callable[[Case], None],
    progress: Callable[[list[CaseFiles]], Iterable[CaseFiles]] = iter,
) -> list[str]:
    """Gives the ids of the cases. `opened` is called with each that can be read."""
    cases, firsts = find_cases(folder), dict[bytes, str]()
    for files in progress(list(cases.values())):
        if case := _examine(files, findings):
            # A copy under another name could be both trained on and validated on.
            first = firsts.setdefault(hashlib.sha256(case.image.data).digest(), case.id)
            if first != case.id:
                findings.problem(case.id, f"Its scans are the same as those of {first}.")
            opened(case)
    raw = []
    with findings.trying("DICOM"):
        raw = dicom_studies(folder)
    for study in raw:
        with findings.trying(study.id):
            for sequence, series in select(study, []).items():
                series.read(sequence)
    if raw and any(files.scans for files in cases.values()):
        text = f"{len(raw)} studies are left out beside NIfTI cases, unless you add --prepare."
        findings.note("DICOM", text)
    if not cases and not raw:
        findings.problem(folder.name, "It holds no NIfTI, NRRD or DICOM scans.")
    _examine_folders(folder, cases, findings, raw=bool(raw))
    return [*cases, *(study.id for study in raw)]


def _examine(files: CaseFiles, findings: Findings) -> Case | None:
    case = None
    with findings.trying(files.id):
        case = read_case(files)
    if case is None:  # That stopped at the first bad file.
        for sequence, source in files.scans.items():
            with findings.trying(files.id):
                read_scans(CaseFiles(files.id, {sequence: source}), [sequence])
    if files.labels:
        with findings.trying(files.id):
            label = read_supplied_label(files)
            if case:
                check_on_case(label, case)
    if case and Sequence.T1CE not in case.sequences:
        findings.note(case.id, "It has no T1ce, so no enhancing tumour will be found.")
    if case and Sequence.FLAIR not in case.sequences:
        findings.note(case.id, "It has no FLAIR, which shows edema best.")
    if case and files.others:
        findings.note(case.id, f"Not used: {', '.join(path.name for path in files.others)}.")
    return case


def _examine_folders(
    folder: Path, cases: dict[str, CaseFiles], findings: Findings, *, raw: bool
) -> None:
    """Find what listing the cases passes over in silence."""
    root = Path(os.path.abspath(folder))  # noqa: PTH100  (as find_cases has it)
    held = {parent for files in cases.values() for path in files.paths for parent in path.parents}
    for home in sorted({root} | {parent for parent in held if parent.is_relative_to(root)}):
        for path in sorted(home.glob("[!._]*")):
            name = str(path.relative_to(root))
            if not path.exists():
                findings.problem(name, "It is a link to something that does not exist.")
            elif not os.access(path, os.R_OK):
                findings.problem(name, "This user may not read it.")
            elif path.is_dir() and path not in held and not raw:
                findings.note(name, "No scan is taken from this folder.")
