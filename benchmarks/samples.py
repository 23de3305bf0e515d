"""A small generated case, and a sound file of each kind that gliomark reads."""

import io
import tempfile
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from nibabel.affines import from_matvec
from pydicom.sr.codedict import codes

from benchmarks.dicom_files import report_of, write_series
from gliomark.cases.geometry import Array, Box, Grid
from gliomark.cases.images import encode_image
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import PREPARATION_RECORD, CaseFiles, find_cases
from gliomark.preparation.origin import Origin, Record

CASE = "small"
GRID = Grid((48, 56, 40), from_matvec(np.eye(3), [-24, -28, -20]))
ELLIPSE = {"center": [6, 4, 0], "semi_axes": [[8, 0, 0], [0, 8, 0]]}
DATASET = {
    "channel_names": {"0": "FLAIR", "1": "T1ce"},
    "labels": {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing": 3},
}
STROKE_NAMES = {"edema_scribbles": 2, "background_scribbles": 10}

_POINTS = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))
LESION: Array = np.linalg.norm(_POINTS - [6, 4, 0], axis=-1) < 8


def write_small_case(studies: Path, name: str = CASE) -> Path:
    head = np.linalg.norm(_POINTS / [22, 26, 18], axis=-1) < 1
    scan = head * (100 + 80 * LESION + np.random.default_rng(0).normal(0, 9, GRID.shape))
    (studies / name).mkdir(parents=True)
    (studies / name / "flair.nii").write_bytes(encode_image(scan.astype(np.int16), GRID, ".nii"))
    return studies


def strokes(extension: str, *, raw: bool = False) -> bytes:
    marked = np.zeros((20, 12, 3), np.uint8)
    marked[13:18, 6, 1], marked[1, 1:9, 1] = 2, 10
    grid = GRID.crop(np.s_[15:35, 26:38, 19:22])
    return encode_image(marked, grid, extension, STROKE_NAMES, raw=raw)


def markups() -> dict[str, Any]:
    """One of each kind, in LPS."""

    def points(*positions: list[int]) -> list[dict[str, Any]]:
        return [{"position": position, "positionStatus": "defined"} for position in positions]

    curve = points([2, -4, 0], [0, 2, 0], [-6, 4, 0], [-14, -4, 0], [-6, -12, 0])
    box = {"center": [-6, -4, 0], "size": [16, 16, 16], "orientation": np.eye(3).ravel().tolist()}
    return {
        "markups": [
            {"type": "ClosedCurve", "coordinateSystem": "LPS", "controlPoints": curve},
            {"type": "Line", "controlPoints": points([2, -4, 0], [-14, -4, 0])},
            {"type": "Line", "controlPoints": points([-6, -4, 8], [-6, -4, -8])},
            {"type": "ROI", "coordinateUnits": "mm", **box},
        ]
    }


def label() -> bytes:
    return encode_image(LESION * np.uint8(2), GRID, ".nii")


def series(folder: Path, box: Box = (), *, enhanced: bool = False) -> list[Path]:
    """The lesion as DICOM. Its UIDs are fixed, so that a seed always damages the same bytes."""
    grid = GRID.crop(box) if box else GRID
    paths = write_series(
        folder, LESION[box], grid.affine, "flair", enhanced=enhanced, SeriesInstanceUID="1.2"
    )
    for number, path in enumerate(paths, 1):
        image = pydicom.dcmread(path)
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = hd.UID(f"1.2.{number}")
        image.save_as(path)
    return paths


def report_and_case(folder: Path) -> tuple[bytes, CaseFiles]:
    """A DICOM SR with an ellipse, and the prepared case that it belongs to."""
    (path,) = series(folder / "raw", enhanced=True)
    header, studies = pydicom.dcmread(path), write_small_case(folder / "studies")
    origin = Origin(
        description="flair",
        shape=GRID.shape,
        affine=GRID.affine.tolist(),
        to_prepared=np.eye(4).tolist(),
        places=[str(path.parent)],
        series_uid=header.SeriesInstanceUID,
        instance_uids=[header.SOPInstanceUID],
    )
    record = Record(fingerprint="", origins={Sequence.FLAIR: origin}, brain_ml=40)
    (studies / CASE / PREPARATION_RECORD).write_text(record.model_dump_json())
    ends = np.array([[22.0, 32], [38, 32], [30, 24], [30, 40]])
    return report_of(header, ends, 21), find_cases(studies)[CASE]


def seg_of() -> bytes:
    """Three slices of the lesion."""
    box = np.s_[20:40, 22:42, 19:22]
    with tempfile.TemporaryDirectory() as name:
        images = [pydicom.dcmread(path) for path in series(Path(name), box)]
    segment = hd.seg.SegmentDescription(1, "edema", codes.SCT.Tissue, codes.SCT.Edema, "MANUAL")
    uids = hd.UID("1.3"), hd.UID("1.4")
    seg = hd.seg.Segmentation(
        images, LESION[box].T, "BINARY", [segment], uids[0], 9, uids[1], 1, "a", "b", "1", "1"
    )
    seg.save_as(stream := io.BytesIO())
    return stream.getvalue()
