"""A raw dataset for nnU-Net v2. What no person labelled or marked has its ignore label."""

import json
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from gliomark.cases.geometry import Array, resample
from gliomark.cases.images import decode_image, encode_image
from gliomark.cases.sequences import Sequence
from gliomark.errors import InputError
from gliomark.exporting.entry import Entry, LabelSource
from gliomark.exporting.writer import Writer
from gliomark.marks import weak
from gliomark.marks.regions import TISSUES, Region
from gliomark.segmentation.from_marks import checked_weak_labels, grow

_ENDING = ".nii.gz"


class NnunetWriter(Writer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # The classes depend on all the cases, so their region codes wait here, compressed.
        self._codes: dict[str, bytes] = {}
        self._accepted: dict[str, str] = {}
        self._without_tissues: list[str] = []

    @cached_property
    def channels(self) -> tuple[Sequence, ...]:
        """nnU-Net needs the same ones in every case: by default the commonest set."""
        counts = Counter(tuple(files.sequences) for files in self.cases if files.scans)
        commonest = max(counts, key=lambda held: (counts[held], len(held)), default=())
        return tuple(dict.fromkeys(self.options.sequences or commonest))

    def add(self, entry: Entry) -> dict[str, Any]:
        case, is_test = entry.case, entry.source is LabelSource.AUTOMATIC
        if lacking := [s.caption for s in self.channels if s not in case.sequences]:
            raise InputError(
                f"It lacks {' and '.join(lacking)}, and nnU-Net needs the same channels in every "
                "case. Choose fewer with --sequences."
            )
        if not is_test:
            codes = _known(entry)
            self._codes[case.id] = encode_image(codes, case.grid, _ENDING)
            self._accepted[case.id] = entry.source.accepted
            if (codes == Region.WHOLE_TUMOR).any() and not np.isin(codes, TISSUES).any():
                self._without_tissues.append(case.id)
        # Encoding anew leaves behind whatever text the scans' headers hold.
        for number, scan in enumerate(entry.scans(list(self.channels))):
            self.destination.write(
                f"images{'Ts' if is_test else 'Tr'}/{case.id}_{number:04d}{_ENDING}",
                encode_image(np.nan_to_num(scan, posinf=0, neginf=0), case.grid, _ENDING),
            )
        return {"file": None if is_test else _label_name(case.id)}

    def finish(self) -> list[str]:
        tissues = self.options.classes == "tissues" or (
            not self.options.classes and 2 * len(self._without_tissues) <= len(self._codes)
        )
        names = {t.key: t.value for t in TISSUES} if tissues else {Region.WHOLE_TUMOR.key: 1}
        ignore = len(names) + 1  # nnU-Net wants it straight after the last class.
        values = np.full(max(Region) + 1, ignore, np.uint8)
        values[Region.BACKGROUND] = 0
        if tissues:
            values[list(TISSUES)] = TISSUES
        else:
            values[[*TISSUES, Region.WHOLE_TUMOR]] = 1
        ignores = False
        for name, content in self._codes.items():
            image = decode_image(content, name)
            voxels = values[image.volumes[..., 0]]
            ignores |= bool(voxels.max() == ignore)
            note = f"accepted={self._accepted[name]}"
            content = encode_image(voxels, image.grid, _ENDING, names, note=note)
            self.destination.write(_label_name(name), content)
        description = {
            "channel_names": {str(n): s.caption for n, s in enumerate(self.channels)},
            "labels": {"background": 0, **names, **({"ignore": ignore} if ignores else {})},
            "numTraining": len(self._codes),
            "file_ending": _ENDING,
            "accepted": self._accepted,
        }
        self.destination.write("dataset.json", json.dumps(description, indent=1).encode())
        return self._notes(tissues=tissues)

    def _notes(self, *, tissues: bool) -> list[str]:
        share = f"{len(self._without_tissues)} of {len(self._codes)} cases show no tissues"
        if tissues and self._without_tissues:
            return [f"{share}, so their tumour is ignored. --classes whole_tumor would use it."]
        if not tissues and not self.options.classes:
            return [f"{share}, so the one class is whole tumour. See --classes."]
        return []


def _label_name(case_id: str) -> str:
    return f"labelsTr/{case_id}{_ENDING}"


def _known(entry: Entry) -> Array:
    """Region codes on the case's grid, and zero where nobody said. No model has a part in it."""
    case = entry.case
    if entry.final:
        codes = entry.label.codes
        return np.where(codes == 0, np.uint8(Region.BACKGROUND), codes)
    marks, codes = entry.marks, np.zeros(case.grid.shape, np.uint8, order="F")
    if marks.ellipses:
        drawn = checked_weak_labels(case, marks, case.grid, grow(case, marks))
        codes[drawn == weak.FOREGROUND] = Region.WHOLE_TUMOR
        codes[drawn == weak.BACKGROUND] = Region.BACKGROUND
    # nnU-Net leaves air out of its normalisation only where it is labelled background.
    codes[~resample(case.head, case.working, case.grid)] = Region.BACKGROUND
    strokes = marks.scribbles.paint(case.grid)
    return np.where(strokes != 0, strokes, codes)
