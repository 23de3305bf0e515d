"""Find the cases in a studies folder from file names alone. No voxel is read."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gliomark.cases.dataset import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    Dataset,
    dataset_of,
    description_paths,
)
from gliomark.cases.images import Segment, extension_of
from gliomark.cases.sequences import Sequence, split_ending, split_sequence
from gliomark.errors import NotFoundError
from gliomark.stamps import Stamp, stamp

WORKSPACE_MARKER = "gliomark-workspace.json"
PREPARATION_RECORD = "preparation.json"
_SKIPPED_FOLDERS = {"__macosx", "derivatives", "sourcedata"}
_LABEL_WORDS = r"seg|label|segmentation"


@dataclass(frozen=True, slots=True)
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

    @cached_property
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
        if (other := self.scans.setdefault(sequence, source)) is not source and other != source:
            self.others.append(source.path)
            self.problem = as_text(
                f"{self.id} has two {sequence.caption} scans, {other.path.name} and "
                f"{source.path.name}. Keep one of them in the studies folder."
            )


def as_text(name: str) -> str:
    """A file's name, the same on every system. A byte that is not UTF-8 is written as `%E9`."""
    escaped = re.sub(r"[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", name)
    return unicodedata.normalize("NFC", escaped)


def find_cases(studies: Path) -> dict[str, CaseFiles]:
    """Every case under a folder, by id, in order."""
    return Listing(studies).cases()


def find_labels(folder: Path) -> dict[str, CaseFiles]:
    """Every case under a folder that has a label. A plain `CASE.nii.gz` counts as one."""
    return Listing(folder, of_labels=True).cases()


@dataclass(frozen=True, slots=True)
class _Image:
    """What a file's name and place say about it."""

    case: str
    path: Path
    scans: dict[Sequence, Source]
    is_label: bool
    label_names: tuple[Segment, ...]
    home: tuple[str, ...] | None
    """The folder names that all scans and labels of its case must share."""


@dataclass(frozen=True, slots=True)
class _Folder:
    stamps: dict[str, Stamp | None]
    """Of all that its entries depend on."""
    settled: bool
    real: str
    inherited: Dataset | None
    dataset: Dataset | None
    entries: list[_Image | str]
    """Its images, and the names of its subfolders, in order."""

    def is_current(self) -> bool:
        return self.settled and all(stamp(path) == old for path, old in self.stamps.items())


class Listing:
    """The cases under a folder. Asked again, it reads only the folders that have changed."""

    def __init__(self, root: Path, *, of_labels: bool = False) -> None:
        self._given, self._of_labels = root, of_labels
        self._root = Path(os.path.abspath(root))  # noqa: PTH100  (resolve() would rename a link)
        self._folders: dict[tuple[str, ...], _Folder] = {}
        self._cases: dict[str, CaseFiles] = {}

    def cases(self) -> dict[str, CaseFiles]:
        """By id, in order. What was returned is never changed."""
        if not self._given.is_dir():
            raise NotFoundError(f"{self._given} is not a folder.")
        current = {place: old for place, old in self._folders.items() if old.is_current()}
        if not current or len(current) < len(self._folders):
            found: dict[tuple[str, ...], _Folder] = {}
            cases = _assemble(self._walk((), (), None, (), current, found))
            self._folders, self._cases = (
                found,
                {
                    name: case
                    for name, case in cases.items()
                    if (case.labels if self._of_labels else case.scans or case.problem)
                },
            )
        return self._cases

    def _walk(
        self,
        place: tuple[str, ...],
        names: tuple[str, ...],
        dataset: Dataset | None,
        above: tuple[str, ...],
        current: dict[tuple[str, ...], _Folder],
        found: dict[tuple[str, ...], _Folder],
    ) -> Iterator[_Image]:
        """`names` are those of the folders on the way to `place` that make up a case id."""
        folder = current.get(place)
        if folder is None or folder.inherited != dataset:
            folder = self._read(self._root.joinpath(*place), names, dataset)
        if folder.real in above:
            return
        found[place] = folder
        for entry in folder.entries:
            if isinstance(entry, _Image):
                yield entry
            else:
                inner = () if entry.lower() in IMAGE_FOLDERS + LABEL_FOLDERS else (*names, entry)
                yield from self._walk(
                    (*place, entry), inner, folder.dataset, (*above, folder.real), current, found
                )

    def _read(self, folder: Path, names: tuple[str, ...], inherited: Dataset | None) -> _Folder:
        stamps = {str(folder): stamp(folder)}  # Taken first, so that no change slips through.
        try:
            with os.scandir(folder) as scan:
                held = {entry.name: entry for entry in scan}
        except (PermissionError, FileNotFoundError, NotADirectoryError):
            held = {}
        dataset, entries = inherited, list[_Image | str]()
        if held and WORKSPACE_MARKER not in held and os.access(folder, os.X_OK):
            if "dataset.json" in held or folder.name.lower() in IMAGE_FOLDERS + LABEL_FOLDERS:
                stamps |= {str(path): stamp(path) for path in description_paths(folder)}
                dataset = dataset_of(folder) or inherited
            for name, entry in sorted(held.items()):
                lower = name.lower()
                if lower.startswith(".") or lower in _SKIPPED_FOLDERS:
                    continue
                if os.path.isdir(entry):  # noqa: PTH112
                    entries.append(name)
                elif extension_of(lower) or _is_dicom_label(lower):
                    if "scribbles" not in lower:
                        entries.append(self._describe(folder, name, names, dataset))
                elif entry.is_symlink():  # It may lead to a folder once a disk is mounted.
                    stamps[entry.path] = stamp(entry)
        settled = not any(one and one.recent for one in stamps.values())
        return _Folder(stamps, settled, os.path.realpath(folder), inherited, dataset, entries)

    def _describe(
        self, folder: Path, file: str, names: tuple[str, ...], dataset: Dataset | None
    ) -> _Image:
        path, parent = folder / file, folder.name.lower()
        stem = re.sub(r"\.(nii|nii\.gz|nrrd|dcm)$", "", file, flags=re.IGNORECASE)
        prefix, scans = _identify(path, stem, dataset)
        named_label = split_ending(stem, _LABEL_WORDS)
        is_plain = prefix == stem and not names and parent not in IMAGE_FOLDERS
        is_label = (
            named_label is not None or parent in LABEL_FOLDERS or (is_plain and self._of_labels)
        )
        if is_label:
            prefix, scans = stem if named_label is None else named_label, {}

        bids = re.match(r"sub-[A-Za-z0-9]+(_ses-[A-Za-z0-9]+)?(?=_|$)", stem)
        if bids and names and not any(re.fullmatch(r"sub-[A-Za-z0-9]+", name) for name in names):
            bids = None
        case = bids[0] if bids else "_".join(names) or prefix or self._root.name
        return _Image(
            as_text(case),
            path,
            scans,
            is_label,
            dataset.segments if dataset else (),
            names if not bids and (scans or is_label) else None,
        )


def _assemble(images: Iterable[_Image]) -> dict[str, CaseFiles]:
    cases: dict[str, CaseFiles] = {}
    homes: dict[str, tuple[str, ...]] = {}
    for image in images:
        if (case := cases.get(name := image.case)) is None:
            case = cases[name] = CaseFiles(name)
        if image.home is not None and homes.setdefault(name, image.home) != image.home:
            case.problem = f"Files in two folders both give the case id {name}. Rename one."
        for sequence, source in image.scans.items():
            case.add_scan(sequence, source)
        if image.is_label:
            case.labels.append(image.path)
            case.label_names = image.label_names
        elif not image.scans:
            case.others.append(image.path)

    for name, case in cases.items():
        if case.scans or not case.others:
            continue
        # In a flat folder, CASE_adc or CASE_mask is an extra file of CASE, not a broken case.
        owner = cases.get(re.sub(r"[-_.][^-_.]+$", "", name))
        if not (owner and owner.scans):
            files = as_text(", ".join(path.name for path in case.others))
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
