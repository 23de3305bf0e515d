"""DICOM files, classic or multi-frame, read into volumes."""

import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
import SimpleITK as sitk  # noqa: N813
from isal import isal_zlib
from pydicom import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.processing import apply_rescale
lazy from highdicom.spatial import create_affine_matrix_from_attributes, get_volume_positions

from gliomark.cases.geometry import LPS_TO_RAS, Array, Grid
from gliomark.cases.images import check_shape
from gliomark.errors import InputError, LimitError

MAX_FRAMES, MAX_ITEMS = 20_000, 200_000
MAX_INFLATED_BYTES = 256 * 2**20
# Positions are written with few digits, so slices are evenly spaced only to about this.
_SPACING_TOLERANCE = 0.05
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: frame `number` of a file. Coordinates are DICOM's, in LPS millimetres."""

    path: Path
    number: int
    instance_uid: str
    size: tuple[int, int]
    position: Array
    orientation: Array
    spacing: Array
    echo_ms: float
    is_magnitude: bool


def check_deflated(file: BinaryIO) -> None:
    """pydicom unpacks a deflated file whole, even for its header. This rewinds the file."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        inflater, size, items = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS), 0, 0
        while not inflater.eof and (chunk := file.read(2**14)):
            part = inflater.decompress(chunk)
            if (size := size + len(part)) > MAX_INFLATED_BYTES:
                raise LimitError(f"it unpacks past the limit of {MAX_INFLATED_BYTES >> 20} MiB")
            items = counted_items(part, items)
    file.seek(0)


def counted_items(content: bytes, before: int = 0) -> int:
    """The items of its sequences, which take a hundred times their size once they are parsed."""
    if (count := before + content.count(b"\xfe\xff\x00\xe0")) > MAX_ITEMS:
        raise LimitError(f"it has more items than the limit of {MAX_ITEMS:,}")
    return count


def frame_count(header: Dataset) -> int:
    if (count := int(header.get("NumberOfFrames") or 1)) > MAX_FRAMES:
        raise LimitError(f"it has more frames than the limit of {MAX_FRAMES:,}")
    return count


def read_header(path: Path) -> Dataset | None:
    """None if the file is not DICOM."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            # Older archives leave the preamble out, and begin with group 2 or 8.
            bare = file.read(2) in (b"\x02\x00", b"\x08\x00")
            file.seek(0)
            check_deflated(file)
            header = pydicom.dcmread(file, stop_before_pixels=True, force=bare)
            return header if header.get("SeriesInstanceUID") else None
    # pydicom raises many types on a damaged file. A slice that is lost shows as a gap.
    except Exception:
        return None


def attribute(header: Dataset, group: str, keyword: str, frame: int = 0) -> Any:
    """A value from an enhanced file's functional `group`, or else from the file's top level."""
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for groups in (*([own[frame]] if frame < len(own) else []), *shared):
        if groups.get(group) and (value := groups[group][0].get(keyword)) is not None:
            return value
    return header.get(keyword)


def echo_ms(header: Dataset, frame: int = 0) -> float:
    effective = attribute(header, "MREchoSequence", "EffectiveEchoTime", frame)
    return float(effective or header.get("EchoTime") or 0)


def words(value: Any) -> set[str]:
    """The values of a code string, which may have one or many."""
    return {str(word).upper() for word in ([value] if isinstance(value, str) else value or [])}


def frames_of(header: Dataset, path: Path) -> list[Frame]:
    """The slices of a file that say where they lie."""
    frames = []
    for n in range(frame_count(header)):
        place = [
            np.array(attribute(header, group, keyword, n) or [], float)
            for group, keyword in (
                ("PlanePositionSequence", "ImagePositionPatient"),
                ("PlaneOrientationSequence", "ImageOrientationPatient"),
                ("PixelMeasuresSequence", "PixelSpacing"),
            )
        ]
        if [values.size for values in place] != [3, 6, 2] or "Rows" not in header:
            break
        kind = attribute(header, "MRImageFrameTypeSequence", "FrameType", n)
        is_magnitude = not words(kind or header.get("ImageType")) & _NOT_MAGNITUDE
        uid, size = str(header.get("SOPInstanceUID", path)), (header.Columns, header.Rows)
        position, orientation, spacing = place
        frames.append(
            Frame(
                path, n, uid, size, position, orientation, spacing, echo_ms(header, n), is_magnitude
            )
        )
    return frames


def main_stack(frames: Iterable[Frame]) -> list[Frame]:
    """The slices that make up a series' volume.

    This leaves out copies, a plan image at another angle, phase images, and all echoes but the
    last, which in a dual-echo series is the T2.
    """
    stacks: list[list[Frame]] = []
    for frame in {(f.instance_uid, f.number): f for f in frames if f.is_magnitude}.values():
        if (stack := next((s for s in stacks if _parallel(s[0], frame)), None)) is None:
            stacks.append(stack := [])
        stack.append(frame)
    largest = max(stacks, key=len, default=[])
    last = max((frame.echo_ms for frame in largest), default=0)
    return [frame for frame in largest if frame.echo_ms > last - 1]


def _parallel(a: Frame, b: Frame) -> bool:
    difference = np.concatenate([a.orientation - b.orientation, a.spacing - b.spacing])
    return a.size == b.size and bool(np.abs(difference).max() < 1e-3)


def arrange(frames: list[Frame]) -> tuple[list[Frame], Grid]:
    """A stack in the order of its slices, and its grid: column, row, slice."""
    first = frames[0]
    positions = np.array([frame.position for frame in frames])
    if len(np.unique(positions.round(2), axis=0)) < len(frames):
        raise InputError("it has several slices in one place, as a dynamic series has")
    step, order = get_volume_positions(
        positions.tolist(),
        first.orientation.tolist(),
        rtol=_SPACING_TOLERANCE,
        index_convention="RD",
    )
    if step is None or order is None:
        raise InputError(
            f"its {len(frames)} slices are not evenly stacked, so a file may be missing or damaged"
        )
    frames = [frames[index] for index in np.argsort(order)]
    affine = create_affine_matrix_from_attributes(
        frames[0].position.tolist(),
        first.orientation.tolist(),
        first.spacing.tolist(),
        step,
        index_convention="RD",
    )
    check_shape(shape := (*first.size, len(frames)))
    return frames, Grid(shape, np.diag([*LPS_TO_RAS, 1]) @ affine)


def read_voxels(frames: list[Frame]) -> Array:
    """(X, Y, Z) float32, for frames in the order that `arrange` gives."""
    files = {path: _pixels(path) for path in {frame.path for frame in frames}}
    try:
        return np.stack([files[frame.path][frame.number] for frame in frames]).T
    except (IndexError, ValueError) as error:
        raise InputError("its pixels do not match its header") from error


def _pixels(path: Path) -> Array:
    """(frames, rows, columns), with the rescaling applied."""
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = pydicom.dcmread(path, force=True)
            syntax = dataset.file_meta.setdefault(
                "TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian
            ).value
            if syntax.is_compressed:
                dataset["PixelData"]  # pydicom notices a truncated file, which GDCM would pad.
                return _decompressed(path)
            stored = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
            return np.array(
                [apply_rescale(plane, _scale(dataset, n)) for n, plane in enumerate(stored)],
                np.float32,
            )
    # The decoders raise types of their own. Their messages hold the path, and so maybe a name.
    except Exception as error:
        raise InputError("a file of it is truncated, damaged or in an unknown encoding") from error


def _decompressed(path: Path) -> Array:
    """SimpleITK has every JPEG decoder built in, whereas pydicom's are further packages."""
    with tempfile.TemporaryDirectory() as folder:
        if not str(path).isprintable():  # A name that is not UTF-8 makes SimpleITK abort.
            path, target = Path(folder, "link"), path.absolute()
            path.symlink_to(target)
        image = sitk.ReadImage(path, sitk.sitkFloat32, "GDCMImageIO")
    return np.asarray(sitk.GetArrayFromImage(image))


def _scale(dataset: Dataset, frame: int) -> Dataset:
    scale = Dataset()
    for keyword, default in (("RescaleSlope", 1), ("RescaleIntercept", 0)):
        value = attribute(dataset, "PixelValueTransformationSequence", keyword, frame)
        setattr(scale, keyword, value or default)
    return scale
