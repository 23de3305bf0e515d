"""Write a volume as a DICOM series, with pydicom alone, as a scanner would."""

import io
from copy import deepcopy
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from gliomark.cases.geometry import Array

NAME, BIRTH_DATE = "Quillfeather^Ottoline", "19570314"


def write_series(
    folder: Path,
    voxels: Array,
    affine: Array,
    description: str,
    *,
    patient: str = "P1",
    study: str = "1",
    enhanced: bool = False,
    **tags: Any,
) -> list[Path]:
    """`voxels` is (column, row, slice), and `affine` gives RAS. Returns the files in slice order.

    `tags` are DICOM keywords. An `enhanced` series is one multi-frame file.
    """
    lps = np.diag([-1, -1, 1, 1]) @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    planes = np.ascontiguousarray(np.rint(voxels).clip(0, 2**16 - 1).astype(np.uint16).T)
    places = [
        {"ImagePositionPatient": _decimals((lps @ [0, 0, k, 1])[:3])} for k in range(len(planes))
    ]
    orientation = {"ImageOrientationPatient": _decimals((lps[:3, :2] / spacing[:2]).T.ravel())}
    measures = {"PixelSpacing": _decimals(spacing[1::-1]), "SliceThickness": f"{spacing[2]:.4f}"}
    study_uid = generate_uid(entropy_srcs=[patient, study])
    common = {
        "SOPClassUID": EnhancedMRImageStorage if enhanced else MRImageStorage,
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "PatientName": NAME,
        "PatientBirthDate": BIRTH_DATE,
        "PatientID": patient,
        "PatientSex": "O",
        "StudyInstanceUID": study_uid,
        "StudyID": study,
        "StudyDate": "20260102",
        "StudyTime": "090000",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "FrameOfReferenceUID": generate_uid(entropy_srcs=[study_uid]),
        "SeriesInstanceUID": generate_uid(),
        "SeriesNumber": 1,
        "SeriesDescription": description,
    } | tags
    if enhanced:
        shared = _dataset(
            PlaneOrientationSequence=[_dataset(**orientation)],
            PixelMeasuresSequence=[_dataset(**measures)],
        )
        frames = [_dataset(PlanePositionSequence=[_dataset(**place)]) for place in places]
        groups = {
            "SharedFunctionalGroupsSequence": [shared],
            "PerFrameFunctionalGroupsSequence": frames,
        }
        return [_write(folder, 1, planes, _dataset(**common, **groups))]
    template = _dataset(**common, **orientation, **measures)
    return [
        _write(folder, number, plane, deepcopy(template), **place)
        for number, (plane, place) in enumerate(zip(planes, places, strict=True), 1)
    ]


def report_of(header: Dataset, pixels: Array, frame: int | None = None) -> bytes:
    """An SR in OHIF's layout, where each measurement of an ellipse holds it again."""
    image = hd.sr.SourceImageForRegion(
        header.SOPClassUID, header.SOPInstanceUID, [frame] if frame else None
    )
    measurements = []
    for name in (codes.SCT.Area, codes.SCT.Perimeter):
        item = hd.sr.NumContentItem(name, 1, codes.UCUM.Millimeter, relationship_type="CONTAINS")
        region = hd.sr.ImageRegion("ELLIPSE", pixels, image)
        region.RelationshipType = "INFERRED FROM"
        item.ContentSequence = hd.sr.ContentSequence([region])
        measurements.append(item)
    root = hd.sr.ContainerContentItem(codes.DCM.ImagingMeasurementReport)
    root.ContentSequence = hd.sr.ContentSequence(measurements)
    report = hd.sr.ComprehensiveSR([header], root, "1.5", 9, "1.6", 1, "viewer")
    report.save_as(stream := io.BytesIO())
    return stream.getvalue()


def _write(folder: Path, number: int, pixels: Array, dataset: Dataset, **tags: Any) -> Path:
    dataset.update(_dataset(InstanceNumber=number, **tags))
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    folder.mkdir(parents=True, exist_ok=True)
    # Named by UID, so that the names do not give the order away.
    path = folder / f"{dataset.SOPInstanceUID[-16:]}.dcm"
    dataset.save_as(path, enforce_file_format=True)
    return path


def _dataset(**values: Any) -> Dataset:
    dataset = Dataset()
    dataset.update(values)  # type: ignore[arg-type]
    return dataset


def _decimals(values: Array) -> list[str]:
    return [f"{value:.6f}" for value in values]
