"""Labels as DICOM SEG."""

from typing import Any

from gliomark.dicom.write_seg import encode_seg
from gliomark.errors import InputError
from gliomark.exporting.entry import Entry, LabelSource
from gliomark.exporting.writer import Writer
from gliomark.preparation.origin import origin_of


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
        return {
            "file": self.destination.write(f"{entry.files.id}_seg.dcm", content),
            **entry.making(),
        }
