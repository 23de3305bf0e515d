"""NIfTI and NRRD files, read into arrays with a grid and written back."""

import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import nrrd
import numpy as np
from isal import igzip
from nibabel.affines import from_matvec

from gliomark.cases.geometry import LPS_TO_RAS, Array, Grid
from gliomark.errors import InputError, LimitError

EXTENSIONS = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd")
MAX_VOXELS = 512**3 * 4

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


def decode_image(content: bytes, name: str) -> Image:
    """Decode a file's bytes. `name` is only for messages."""
    try:
        stream: io.BufferedIOBase = io.BytesIO(content)
        if content.startswith(b"\x1f\x8b"):
            stream = igzip.open(stream)
        return _decode_nrrd(stream) if content.startswith(b"NRRD") else _decode_nifti(stream)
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


def _decode_nifti(stream: io.BufferedIOBase) -> Image:
    version_2 = nib.Nifti2Header.may_contain_header(stream.read(nib.Nifti2Header.sizeof_hdr))
    stream.seek(0)
    image = (nib.Nifti2Image if version_2 else nib.Nifti1Image).from_stream(stream)
    check_shape(image.shape)
    volumes = np.asarray(image.dataobj).reshape((*image.shape[:3], -1), order="F")
    stream.read(1)  # Reaching the end makes gzip verify its checksum.
    if volumes.dtype.kind not in "uif":
        raise InputError("it holds colours or complex numbers, not intensities")
    # ITK's rule, and so 3D Slicer's. nibabel's own would always prefer the sform.
    header = image.header
    use_qform = header["qform_code"] > 0 and header["sform_code"] != 1
    return Image(volumes, Grid(image.shape[:3], header.get_qform() if use_qform else image.affine))


def _decode_nrrd(stream: io.BufferedIOBase) -> Image:
    # pynrrd drops the non-ASCII letters of header lines unless it is given text.
    header = nrrd.read_header(
        line.decode("utf-8", "replace") for line in iter(stream.readline, b"")
    )
    if "data file" in header or "datafile" in header:
        raise InputError("its voxels are in another file; save it as a single .nrrd")
    check_shape(tuple(map(int, header["sizes"])))
    to_ras = _NRRD_SPACES.get(header.get("space", "").lower())
    if to_ras is None or "space directions" not in header:
        raise InputError("its header does not say which way the patient lies ('space')")
    directions = np.asarray(header["space directions"], float)
    spatial = np.flatnonzero(~np.isnan(directions).any(axis=1))
    origin = header.get("space origin", np.zeros(3))
    affine = from_matvec((directions[spatial] * to_ras).T, origin * to_ras)

    if header["encoding"] == "raw":
        # pynrrd reads raw voxels only from a real file, and uploads are in memory.
        header["encoding"], stream = "gzip", io.BytesIO(_compress(stream.read()))
    array = np.moveaxis(nrrd.read_data(header, stream), spatial.tolist(), (0, 1, 2))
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
