"""Labels as DICOM SEG."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from gliomark.dicom.write_seg import encode_seg
from gliomark.errors import InputError
from gliomark.exporting.entry import Entry, LabelSource
from gliomark.exporting.writer import Writer
from gliomark.marks.label import Label
from gliomark.preparation.origin import Origin, origin_of


class SegWriter(Writer):
    def add(self, entry: Entry) -> dict[str, Any]:
        origin = origin_of(entry.files, self.options.series)
        if origin is None or origin.series_uid is None:
            raise InputError(
                "It did not come from DICOM, so there is no series for a SEG to refer to. "
                "Make the case with `gliomark prepare` from its DICOM files, or export NIfTI."
            )
        automatic = entry.source is LabelSource.AUTOMATIC
        content = encode_seg(entry.label, origin, entry.source.caption, automatic=automatic)
        file = self.destination.write(f"{entry.files.id}_seg.dcm", content)
        warnings = entry.warnings + _uncovered(entry.label, origin)
        return {"file": file, **entry.making(), "warnings": warnings}


def _uncovered(label: Label, origin: Origin) -> list[str]:
    points = label.grid.to_world(np.argwhere(label.codes))
    inside = origin.grid.nearest(apply_affine(np.linalg.inv(origin.to_prepared), points))[1]
    if (lost := np.count_nonzero(~inside) * label.grid.voxel_ml) < 0.1:
        return []
    return [
        f"The SEG lacks {lost:.1f} ml of the label that the series {origin.description} does not "
        "cover. Choose another with --series."
    ]
