"""NIfTI and NRRD files, read into arrays with a grid and written back."""

import bz2
import io
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import nrrd
import numpy as np
from isal import igzip
from nibabel.affines import from_matvec
from nibabel.arrayproxy import ArrayProxy

from gliomark.cases.geometry import LPS_TO_RAS, Array, Grid
from gliomark.errors import InputError, LimitError

EXTENSIONS = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd")
MAX_VOXELS = 512**3 * 4
MAX_IMAGE_BYTES = 2 * 2**30
MAX_HEADER_BYTES = 16 * 2**20
MAX_NRRD_LINES = 10_000
_LONGEST_NRRD_LINE = 2**16
_BEST_DEFLATION = 1032

_NRRD_SPACES = {
    "left-posterior-superior": LPS_TO_RAS,
    "lps": LPS_TO_RAS,
    "right-anterior-superior": np.ones(3),
    "ras": np.ones(3),
    "left-anterior-superior": np.array([-1.0, 1.0, 1.0]),
    "las": np.array([-1.0, 1.0, 1.0]),
}


@dataclass(frozen=True)
class Segment:
    """Where a named segment is stored in an image."""

    name: str
    value: int
    layer: int = 0


@dataclass(frozen=True, eq=False)
class Image:
    """`volumes` is (X, Y, Z, N): N channels of a scan, or N layers of a segmentation."""

    volumes: Array
    grid: Grid
    segments: list[Segment] = field(default_factory=list)


def extension_of(name: str) -> str | None:
    return next((end for end in EXTENSIONS if name.lower().endswith(end)), None)


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error


def read_image(path: Path) -> Image:
    return decode_image(read_file(path), path.name)


def decode_image(content: bytes, name: str, limit: int = MAX_IMAGE_BYTES) -> Image:
    """Decode a file whose voxels take up to `limit` bytes. `name` is only for messages."""
    try:
        return (_decode_nrrd if content.startswith(b"NRRD") else _decode_nifti)(content, limit)
    except MemoryError as error:
        raise LimitError(f"{name} does not fit in the memory that is free.") from error
    except InputError as error:
        raise type(error)(f"{name} cannot be used: {error}.") from error
    # nibabel, pynrrd and the decompressors each raise types of their own on a damaged file.
    except Exception as error:
        raise InputError(
            f"{name} is truncated, damaged, or not a NIfTI or NRRD image ({error})."
        ) from error


def encode_image(
    array: Array,
    grid: Grid,
    extension: str,
    names: Mapping[str, int] = {},
    *,
    raw: bool = False,
    note: str = "",
) -> bytes:
    """A file's bytes, the same for the same image. `names` go into the header, after a `note`
    if it is NIfTI.
    """
    if extension.endswith(".nrrd"):
        return _encode_nrrd(array, grid, names, raw=raw)
    image = nib.Nifti1Image(array, grid.affine, dtype=array.dtype)
    image.set_qform(grid.affine, code="scanner")
    image.set_sform(grid.affine, code="scanner")
    image.header.set_xyzt_units("mm")
    words = [note, *(f"{value}={name}" for name, value in names.items())]
    image.header["descrip"] = " ".join(words).lstrip()[:80]
    return _compress(image.to_bytes()) if extension.endswith(".gz") else image.to_bytes()


def _compress(content: bytes) -> bytes:
    return bytes(igzip.compress(content, compresslevel=1, mtime=0))


def check_shape(shape: tuple[int, ...]) -> None:
    size = "×".join(map(str, shape))
    if len(shape) < 3 or min(shape) < 1:
        raise InputError(f"it is {size}, not a 3D volume")
    if math.prod(shape) > MAX_VOXELS:
        raise LimitError(f"it is {size}, and the limit is {MAX_VOXELS:,} voxels")


def checked_size(shape: tuple[int, ...], dtype: np.dtype[Any], limit: int) -> int:
    check_shape(shape)
    if (size := math.prod(shape) * dtype.itemsize) > limit:
        raise LimitError(f"it unpacks to {size >> 20:,} MiB, and the limit is {limit >> 20:,} MiB")
    return size


def _check_holds(size: int, stored: int, *, deflated: bool) -> None:
    """A file that is too short for its header's claim must not cost that much memory."""
    if size > stored * (_BEST_DEFLATION if deflated else 1):
        raise EOFError(f"its {stored:,} bytes cannot hold {size:,} bytes of voxels")


def _decode_nifti(content: bytes, limit: int) -> Image:
    deflated = content.startswith(b"\x1f\x8b")
    stream = igzip.open(io.BytesIO(content)) if deflated else io.BytesIO(content)
    # The header is read without its extensions, which may be of any size.
    start = stream.read(nib.Nifti2Header.sizeof_hdr)
    kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
    header = kind(start[: kind.sizeof_hdr])  # type: ignore[no-untyped-call]
    stored = ArrayProxy(stream, header, mmap=False)
    if stored.dtype.kind not in "uif":
        raise InputError("it holds colours or complex numbers, not intensities")
    size = checked_size(stored.shape, stored.dtype, limit)
    if (stored.slope, stored.inter) != (1, 0):
        checked_size(stored.shape, np.dtype(float), limit)
    _check_header(stored.offset)
    _check_holds(size, len(content), deflated=deflated)
    volumes = np.asarray(stored).reshape((*stored.shape[:3], -1), order="F")
    stream.read(1)  # Reaching the end makes gzip verify its checksum.
    return Image(volumes, Grid(stored.shape[:3], _placement(header)))


def _placement(header: nib.Nifti1Header) -> Array:
    """ITK's rule, and so 3D Slicer's. nibabel's own would always prefer the sform."""
    spacing, sform = np.array(header.get_zooms()[:3]), np.asarray(header.get_sform())
    steps = np.linalg.norm(sform[:3, :3], axis=0)
    axes = sform[:3, :3] / np.where(steps > 0, steps, 1)
    is_rigid = np.allclose(axes @ axes.T, np.eye(3), rtol=0, atol=1e-4)
    # A label of ours lists its names, and its sform is its scan's grid even if that is sheared.
    is_ours = re.search(rb"\b\d+=[a-z_]+", header["descrip"].item())
    if header["qform_code"] > 0 and not (header["sform_code"] == 1 and (is_rigid or is_ours)):
        return np.asarray(header.get_qform())
    if header["sform_code"] <= 0:
        return np.diag([*(spacing * LPS_TO_RAS), 1])
    if is_rigid and not np.allclose(steps, spacing, rtol=1e-4):
        sform[:3, :3] = axes * spacing
    return sform


def _check_header(size: int) -> None:
    if size > MAX_HEADER_BYTES:
        raise LimitError(f"its header is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB")


def _nrrd_lines(stream: io.BytesIO) -> Iterator[str]:
    """pynrrd drops the non-ASCII letters of header lines unless it is given text."""
    for _ in range(MAX_NRRD_LINES):
        line = stream.readline(_LONGEST_NRRD_LINE)
        _check_header(stream.tell())
        if len(line) == _LONGEST_NRRD_LINE:
            raise LimitError(f"a line of its header is past the limit of {len(line):,} bytes")
        yield line.decode("utf-8", "replace")
    raise LimitError(f"its header has more lines than the limit of {MAX_NRRD_LINES:,}")


def _nrrd_voxels(header: dict[str, Any], content: bytes, start: int, limit: int) -> Array:
    """pynrrd would unpack all that a file holds, however little its header claims."""
    shape, encoding = tuple(map(int, header["sizes"])), header["encoding"].lower()
    is_text = encoding in ("ascii", "text", "txt")
    one = header | {"dimension": 1, "sizes": np.ones(1, int), "encoding": "raw"}
    one |= {"endian": sys.byteorder} if is_text else {}
    dtype = nrrd.read_data(one, io.BytesIO(bytes(8))).dtype
    size, stored = checked_size(shape, dtype, limit), len(content) - start
    (stream := io.BytesIO(content)).seek(start)
    if is_text:
        _check_holds(math.prod(shape), stored, deflated=False)
        voxels = np.fromstring(stream.read(32 * math.prod(shape)), dtype, sep=" ")
        return voxels.reshape(shape, order="F")
    if encoding in ("bzip2", "bz2"):
        source: Any = bz2.open(stream)  # noqa: SIM115
    elif encoding in ("gzip", "gz", "raw"):
        _check_holds(size, stored, deflated=encoding != "raw")
        source = stream if encoding == "raw" else igzip.open(stream)
    else:
        raise InputError(f"its encoding is {encoding[:20]}; save it as raw or gzip")
    voxels = np.empty(size, np.uint8)
    # Reaching the end makes gzip verify its checksum.
    if source.readinto(voxels) < size or (source is not stream and source.read(1)):
        raise EOFError("its voxels do not match its sizes")
    return np.asarray(voxels.view(dtype).reshape(shape, order="F"))


def _decode_nrrd(content: bytes, limit: int) -> Image:
    header = nrrd.read_header(_nrrd_lines(stream := io.BytesIO(content)))
    if "data file" in header or "datafile" in header:
        raise InputError("its voxels are in another file; save it as a single .nrrd")
    if any(header.get(key) for key in ("line skip", "lineskip", "byte skip", "byteskip")):
        raise InputError("its voxels do not follow its header; save it again as .nrrd")
    check_shape(tuple(map(int, header["sizes"])))
    to_ras = _NRRD_SPACES.get(header.get("space", "").lower())
    if to_ras is None or "space directions" not in header:
        raise InputError("its header does not say which way the patient lies ('space')")
    directions = np.asarray(header["space directions"], float)
    spatial = np.flatnonzero(~np.isnan(directions).any(axis=1))
    origin = header.get("space origin", np.zeros(3))
    affine = from_matvec((directions[spatial] * to_ras).T, origin * to_ras)

    voxels = _nrrd_voxels(header, content, stream.tell(), limit)
    array = np.moveaxis(voxels, spatial.tolist(), (0, 1, 2))
    segments = [
        Segment(
            header[key],
            int(header.get(f"{match[1]}_LabelValue", 1)),
            int(header.get(f"{match[1]}_Layer", match[2])),
        )
        for key in header
        if (match := re.fullmatch(r"(Segment(\d+))_Name", key))
    ]
    volumes = array.reshape((*array.shape[:3], -1), order="F")
    return Image(volumes, Grid(array.shape[:3], affine), segments)


def _encode_nrrd(array: Array, grid: Grid, names: Mapping[str, int], *, raw: bool) -> bytes:
    header: dict[str, Any] = {
        "space": "left-posterior-superior",
        "space directions": grid.affine[:3, :3].T * LPS_TO_RAS,
        "space origin": grid.affine[:3, 3] * LPS_TO_RAS,
        "kinds": ["domain"] * 3,
        "encoding": "raw" if raw else "gzip",
    }
    for number, (name, value) in enumerate(names.items()):
        fields = {"ID": name, "Name": name, "LabelValue": value, "Layer": 0}
        header |= {f"Segment{number}_{key}": entry for key, entry in fields.items()}
    stream = io.BytesIO()
    nrrd.write(stream, array, header, compression_level=1)
    return stream.getvalue()
