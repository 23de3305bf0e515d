"""A label as a DICOM SEG that lies on the slices of an original series."""

import io
import warnings
from typing import Any

import highdicom as hd
import numpy as np
from PIL.ImageColor import getrgb
from pydicom import Dataset
from pydicom.sr.codedict import codes

from gliomark import __version__
from gliomark.cases.geometry import Array
from gliomark.dicom.terms import TERMS
from gliomark.errors import InputError
from gliomark.marks.label import Label
from gliomark.marks.regions import COLOURS, Region, region_named
from gliomark.preparation.dicom import read_header
from gliomark.preparation.origin import Origin

# DICOM lets these be empty, and anonymisers remove them, but highdicom wants them present.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_SERIES_NUMBER = 300


def encode_seg(label: Label, origin: Origin, description: str, *, automatic: bool) -> bytes:
    """`label` is a prepared case's. `description` is what a PACS lists, in up to 64 letters."""
    label = origin.restore(label)
    regions = [region_named(name)[0] for name in label.names]
    numbers = np.zeros(max(Region) + 1, np.uint8)
    numbers[regions] = range(1, len(regions) + 1)
    sources, stream = _sources(origin), io.BytesIO()
    try:
        # Warnings quote the values that they object to, which may be a patient's name.
        with warnings.catch_warnings(action="ignore"):
            hd.seg.Segmentation(
                sources,
                _pixels(numbers[label.codes], origin, sources),
                # Unlike a label map, this type opens in every viewer.
                hd.seg.SegmentationTypeValues.BINARY,
                [_segment(n, region, automatic=automatic) for n, region in enumerate(regions, 1)],
                series_instance_uid=hd.UID(),
                series_number=_SERIES_NUMBER,
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer="gliomark",
                manufacturer_model_name="gliomark",
                software_versions=__version__,
                device_serial_number="none",
                content_label="GLIOMA",
                content_description=description,
                series_description=description,
            ).save_as(stream)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"No SEG can refer to the series {origin.description}, whose headers are incomplete "
            f"or inconsistent{f' ({error})' if isinstance(error, AttributeError) else ''}."
        ) from error
    return stream.getvalue()


def _sources(origin: Origin) -> list[Dataset]:
    headers = [header for path in origin.dicom_files() if (header := read_header(path))]
    for header in headers:
        for keyword in _MAY_BE_EMPTY:
            header.setdefault(keyword, None)
    return headers


def _pixels(numbers: Array, origin: Origin, sources: list[Dataset]) -> Any:
    planes = np.ascontiguousarray(numbers.T)
    if len(sources) == len(planes):
        return planes
    # The frames of a multi-frame file may be in any order, so highdicom matches them by place.
    return hd.Volume(
        planes,
        origin.grid.affine[:, [2, 1, 0, 3]],
        "PATIENT",
        frame_of_reference_uid=sources[0].FrameOfReferenceUID,
        from_reference_convention="RAS",
    )


def _segment(number: int, region: Region, *, automatic: bool) -> hd.seg.SegmentDescription:
    family = codes.cid7162.ArtificialIntelligence
    return hd.seg.SegmentDescription(
        number,
        region.key,
        codes.SCT.MorphologicallyAbnormalStructure,
        TERMS[region],
        "AUTOMATIC" if automatic else "SEMIAUTOMATIC",
        hd.AlgorithmIdentificationSequence("gliomark", family, __version__),
        anatomic_regions=[codes.SCT.Brain],
        display_color=hd.color.CIELabColor.from_rgb(*getrgb(COLOURS[region])[:3]),
    )
