"""A DICOM SEG as a label."""

from dataclasses import replace

import highdicom as hd
import numpy as np

from gliomark.cases.geometry import Grid
from gliomark.cases.images import MAX_IMAGE_BYTES, Image, Segment, checked_size
from gliomark.cases.studies import CaseFiles
from gliomark.dicom.objects import dicom_origins, opened
from gliomark.dicom.terms import region_coded
from gliomark.errors import InputError
from gliomark.marks.regions import region_named
from gliomark.preparation.dicom import frame_count

# As a share of the spacing: positions are written with few digits.
_UNEVEN = 0.05


def decode_seg(
    content: bytes, name: str, files: CaseFiles | None = None, limit: int = MAX_IMAGE_BYTES
) -> Image:
    """A layer for each segment, in the patient's space, or in that of a prepared case's `files`."""
    with opened(content, name, "SEG") as dataset:
        dtype = np.dtype("f4" if dataset.SegmentationType == "FRACTIONAL" else "u1")
        checked_size((dataset.Rows, dataset.Columns, frame_count(dataset)), dtype, limit)
        seg = hd.seg.Segmentation.from_dataset(dataset, copy=False)
        geometry = seg.get_volume_geometry(rtol=_UNEVEN)
        if geometry is None:
            raise InputError(f"The slices of {name} are not parallel and evenly spaced.")
        checked_size((*geometry.spatial_shape, len(seg.segment_numbers)), dtype, limit)
        volume = seg.get_volume(rtol=_UNEVEN)
        segments = [
            Segment(_name(seg.get_segment_description(number)), 1, layer)
            for layer, number in enumerate(seg.segment_numbers)
        ]
        series = {item.SeriesInstanceUID for item in seg.get("ReferencedSeriesSequence", [])}
    grid = Grid(volume.spatial_shape, volume.get_affine("RAS"))
    if files and (origins := dicom_origins(files)):
        if (origin := next((o for o in origins if o.series_uid in series), None)) is None:
            raise InputError(f"{name} refers to none of the series that {files.id} was made from.")
        grid = replace(grid, affine=np.array(origin.to_prepared) @ grid.affine)
    return Image((volume.array >= 0.5).view(np.uint8), grid, segments)


def _name(segment: hd.seg.SegmentDescription) -> str:
    """Its label if we know that, or else what its code means."""
    try:
        region_named(segment.segment_label)
    except InputError:
        if region := region_coded(segment.segmented_property_type):
            return region.key
    return segment.segment_label
