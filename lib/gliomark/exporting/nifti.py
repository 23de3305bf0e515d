"""Labels as NIfTI, in either of BraTS's numberings."""

from typing import Any

import numpy as np

from gliomark.cases.images import encode_image
from gliomark.exporting.entry import Entry
from gliomark.exporting.writer import Writer
from gliomark.marks.regions import Region


class NiftiWriter(Writer):
    def add(self, entry: Entry) -> dict[str, Any]:
        label = entry.label
        voxels, names = label.voxels, label.names
        if label.tissues and self.options.numbering == 2021:
            voxels = np.where(voxels == Region.ENHANCING_TUMOR, np.uint8(4), voxels)
            names[Region.ENHANCING_TUMOR.key] = 4
        note = f"accepted={entry.source.accepted}"
        content = encode_image(voxels, label.grid, ".nii.gz", names, note=note)
        return {
            "file": self.destination.write(f"{entry.files.id}.nii.gz", content),
            "label_names": names,
            **entry.making(),
        }
