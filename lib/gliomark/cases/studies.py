"""Find the cases in a studies folder from file names alone. No voxel is read."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gliomark.cases.dataset import IMAGE_FOLDERS, LABEL_FOLDERS, Dataset, dataset_of
from gliomark.cases.images import Segment, extension_of
from gliomark.cases.sequences import Sequence, split_ending, split_sequence
from gliomark.errors import NotFoundError

WORKSPACE_MARKER = "gliomark-workspace.json"
PREPARATION_RECORD = "preparation.json"
_SKIPPED_FOLDERS = {"__macosx", "derivatives", "sourcedata"}
_LABEL_WORDS = r"seg|label|segmentation"


@dataclass(frozen=True)
class Source:
    """A file, and the channel to take if it is 4D."""

    path: Path
    channel: int | None = None


@dataclass
class CaseFiles:
    """Where a case is stored. A case that cannot be opened is still listed, with its `problem`."""

    id: str
    scans: dict[Sequence, Source] = field(default_factory=dict)
    labels: list[Path] = field(default_factory=list)
    label_names: tuple[Segment, ...] = ()
    problem: str | None = None
    others: list[Path] = field(default_factory=list)
    """Images that are not in use: their name gives no sequence, or one that is taken."""

    @property
    def patient(self) -> str:
        bids = re.search(r"sub-[A-Za-z0-9]+", self.id)
        brats = re.search(r"(BraTS-[A-Z]+-\d+)-\d+$", self.id, re.IGNORECASE)
        return bids[0] if bids else brats[1] if brats else self.id

    @property
    def sequences(self) -> list[Sequence]:
        return [sequence for sequence in Sequence if sequence in self.scans]

    @property
    def paths(self) -> list[Path]:
        return [*self.labels, *self.others, *(source.path for source in self.scans.values())]

    def fingerprint(self) -> str:
        """Changes when a scan changes on disk."""
        try:
            stats = [self.scans[sequence].path.stat() for sequence in self.sequences]
        except OSError as error:
            raise NotFoundError(f"A scan of {self.id} is gone: {error.strerror}.") from error
        # A copy can keep a file's size and its time of writing, but not its time of change.
        return " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in stats)

    def add_scan(self, sequence: Sequence, source: Source) -> None:
        if (other := self.scans.setdefault(sequence, source)) != source:
            self.others.append(source.path)
            self.problem = (
                f"{self.id} has two {sequence.caption} scans, {other.path.name} and "
                f"{source.path.name}. Keep one of them in the studies folder."
            )


def find_cases(studies: Path) -> dict[str, CaseFiles]:
    """Every case under a folder, by id, in order."""
    cases = _collect(studies)
    return {name: case for name, case in cases.items() if case.scans or case.problem}


def find_labels(folder: Path) -> dict[str, CaseFiles]:
    """Every case under a folder that has a label. A plain `CASE.nii.gz` counts as one."""
    cases = _collect(folder, plain_files_are_labels=True)
    return {name: case for name, case in cases.items() if case.labels}


def _collect(root: Path, *, plain_files_are_labels: bool = False) -> dict[str, CaseFiles]:
    if not root.is_dir():
        raise NotFoundError(f"{root} is not a folder.")
    root = Path(os.path.abspath(root))  # noqa: PTH100  (resolve() would rename a linked case)
    cases: dict[str, CaseFiles] = {}
    homes: dict[str, tuple[str, ...]] = {}
    for path, folders, dataset in _walk(root, (), None, frozenset()):
        stem = re.sub(r"\.(nii|nii\.gz|nrrd|dcm)$", "", path.name, flags=re.IGNORECASE)
        if "scribbles" in stem.lower():
            continue
        prefix, scans = _identify(path, stem, dataset)
        named_label = split_ending(stem, _LABEL_WORDS)
        is_plain = prefix == stem and not folders and path.parent.name.lower() not in IMAGE_FOLDERS
        is_label = (
            named_label is not None
            or path.parent.name.lower() in LABEL_FOLDERS
            or (is_plain and plain_files_are_labels)
        )
        if is_label:
            prefix, scans = stem if named_label is None else named_label, {}

        bids = re.match(r"sub-[A-Za-z0-9]+(_ses-[A-Za-z0-9]+)?(?=_|$)", stem)
        bids = (
            bids
            if not folders or any(re.fullmatch(r"sub-[A-Za-z0-9]+", f) for f in folders)
            else None
        )
        name = bids[0] if bids else "_".join(folders) or prefix or root.name
        name = unicodedata.normalize("NFC", name)
        case = cases.setdefault(name, CaseFiles(name))
        if not bids and (scans or is_label) and homes.setdefault(name, folders) != folders:
            case.problem = f"Files in two folders both give the case id {name}. Rename one."
        for sequence, source in scans.items():
            case.add_scan(sequence, source)
        if is_label:
            case.labels.append(path)
            case.label_names = dataset.segments if dataset else ()
        elif not scans:
            case.others.append(path)

    for name, case in cases.items():
        # In a flat folder, CASE_adc or CASE_mask is an extra file of CASE, not a broken case.
        owner = cases.get(re.sub(r"[-_.][^-_.]+$", "", name))
        if case.others and not case.scans and not (owner and owner.scans):
            files = ", ".join(path.name for path in case.others)
            case.problem = (
                f"The name of {files} does not say which sequence it holds. End it in "
                "_flair, _t1ce, _t2 or _t1; a 4D or numbered file needs a dataset.json that "
                "names its channels."
            )
    return dict(sorted(cases.items()))


def _identify(path: Path, stem: str, dataset: Dataset | None) -> tuple[str, dict[Sequence, Source]]:
    """The part of a file's name that names its case, and the sequences that the file holds."""
    if named := split_sequence(stem):
        return named[0], {named[1]: Source(path)}
    if dataset is None:
        return stem, {}
    numbered = re.fullmatch(r"(.*)_(00\d\d)", stem)
    # BRATS_0001 is a 4D case of its own, unless a channel 0000 stands beside it.
    if numbered and path.with_name(path.name.replace(stem, f"{numbered[1]}_0000")).exists():
        sequence = dataset.channels.get(int(numbered[2]))
        return numbered[1], {sequence: Source(path)} if sequence else {}
    return stem, {sequence: Source(path, n) for n, sequence in dataset.channels.items()}


def _is_dicom_label(name: str) -> bool:
    return split_ending(name, rf"({_LABEL_WORDS})\.dcm") is not None


def _walk(
    folder: Path, names: tuple[str, ...], dataset: Dataset | None, above: frozenset[Path]
) -> Iterator[tuple[Path, tuple[str, ...], Dataset | None]]:
    """Each image, the folder names that make up its case id, and the dataset that describes it."""
    real = folder.resolve()
    if real in above or not os.access(folder, os.R_OK | os.X_OK):
        return
    if (folder / WORKSPACE_MARKER).exists():
        return
    dataset = dataset_of(folder) or dataset
    for path in sorted(folder.iterdir()):
        lower = path.name.lower()
        if lower.startswith(".") or lower in _SKIPPED_FOLDERS:
            continue
        if path.is_dir():
            shared = lower in (*IMAGE_FOLDERS, *LABEL_FOLDERS)
            yield from _walk(path, () if shared else (*names, path.name), dataset, above | {real})
        elif extension_of(lower) or _is_dicom_label(lower):
            yield path, names, dataset
