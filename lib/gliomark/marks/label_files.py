"""Labels and strokes from label maps and Slicer segmentations. Names win over values."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box
from gliomark.cases.images import MAX_IMAGE_BYTES, Image, Segment, decode_image, is_dicom, read_file
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError, LimitError
from gliomark.marks.label import Label
from gliomark.marks.regions import TISSUES, Region, region_named
from gliomark.marks.scribbles import Scribbles

MAX_LABELLED_VOXELS = 20_000_000
MAX_SEGMENTS = 255
_CHUNK = 2**22


def read_label(path: str | PathLike[str], names: Sequence[Segment] = ()) -> Label:
    return decode_label(decode_label_file(read_file(Path(path)), Path(path).name), names)


def decode_label_file(
    content: bytes, name: str, files: CaseFiles | None = None, limit: int = MAX_IMAGE_BYTES
) -> Image:
    """NIfTI, NRRD or DICOM SEG. A SEG is moved to the space of a prepared case's `files`."""
    if not is_dicom(content):
        return decode_image(content, name, limit)
    # Imported here because this module also runs on Python 3.12, without pydicom.
    from gliomark.dicom.read_seg import decode_seg

    return decode_seg(content, name, files, limit)


def read_supplied_label(files: CaseFiles) -> Label:
    """The `seg` file beside a case's scans."""
    if len(files.labels) > 1:
        listed = " and ".join(path.name for path in files.labels)
        raise InputError(f"{files.id} has more than one label beside its scans: {listed}.")
    (path,) = files.labels
    return decode_label(decode_label_file(read_file(path), path.name, files), files.label_names)


def decode_label(image: Image, names: Sequence[Segment] = (), label_info: Any = None) -> Label:
    """A finished label. Strokes in the same file are left out."""
    values = _values(image)
    segments = image.segments or _listed(label_info, values) or names
    if not segments:
        found = {value for _, value in values}
        if {3, 4} <= found:
            raise InputError(
                "The label holds both 3 and 4. In BraTS 2024, 4 is a resection cavity, and "
                "gliomark is for pre-operative scans. If they mean something else, name them."
            )
        meanings = {1: Region.WHOLE_TUMOR} if found <= {1} else {t.value: t for t in TISSUES}
        meanings[4] = Region.ENHANCING_TUMOR
        segments = [Segment(region.key, value) for value, region in meanings.items()]
    label, strokes = _split(image, values, segments)
    if strokes is not None and label is None:
        raise InputError("The file holds only scribbles, not a label. Save it as scribbles.")
    return label or Label(np.zeros(image.grid.shape, np.uint8), image.grid, tissues=True)


def decode_scribbles(image: Image, label_info: Any = None) -> tuple[Scribbles, Label | None]:
    """The strokes in a file, and the current label if plain segments came with them."""
    values = _values(image)
    unnamed = [Segment(region.stroke_key, region.value) for region in (*TISSUES, Region.BACKGROUND)]
    label, strokes = _split(image, values, image.segments or _listed(label_info, values) or unnamed)
    return Scribbles() if strokes is None else Scribbles.from_map(strokes, image.grid), label


def check_on_case(label: Label, case: Case) -> None:
    """Refuse a label that was drawn in another space, rather than misplace or lose part of it."""
    box = bounding_box(label.codes)
    if not label.codes[box].size:
        return
    points = label.grid.crop(box).to_world(np.argwhere(label.codes[box]))
    if not case.grid.nearest(points)[1].all():
        raise InputError(f"The label ({label.grid}) reaches outside the scan ({case.grid}).")
    if case.in_head(points).mean() < 0.5:
        raise InputError(f"Most of the label lies outside the head of {case.id}.")


def _values(image: Image) -> set[tuple[int, int]]:
    """Every (layer, value) that is in use."""
    too_many = LimitError(f"The file has more layers or values than the limit of {MAX_SEGMENTS}.")
    if image.volumes.shape[3] > MAX_SEGMENTS:
        raise too_many
    found: set[tuple[int, int]] = set()
    labelled = 0
    for layer in range(image.volumes.shape[3]):
        flat = image.volumes[..., layer].ravel(order="K")
        for part in np.split(flat, range(_CHUNK, flat.size, _CHUNK)):
            used = part[part != 0]
            if used.dtype.kind == "f":
                used = _whole(used[~np.isnan(used)])
            if (labelled := labelled + used.size) > MAX_LABELLED_VOXELS:
                raise LimitError(
                    f"The file labels more voxels than the limit of {MAX_LABELLED_VOXELS:,}."
                )
            # Labels come in long runs. np.unique's hashing is slow if there are many values.
            values = _without_repeats(np.sort(_without_repeats(used)))
            found |= {(layer, int(value)) for value in values[: MAX_SEGMENTS + 1]}
            if len(found) > MAX_SEGMENTS:
                raise too_many
    return found


def _without_repeats(values: Array) -> Array:
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def _whole(values: Array) -> Array:
    """Those that do not round to zero, rounded."""
    rounded = values.round()
    if not np.isfinite(values).all() or (np.abs(values - rounded) > 0.01).any():
        raise InputError("The label map holds fractions. It must hold whole numbers.")
    return np.asarray(rounded[rounded != 0])


def _listed(label_info: Any, values: set[tuple[int, int]]) -> list[Segment]:
    """The segments that a client's `label_info` names."""
    if not label_info:
        return []
    try:
        segments = [Segment(e["name"].strip(), int(e.get("id", e.get("idx")))) for e in label_info]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError('label_info must be a list of {"name": text, "id": number}.') from error
    # On submit, the stock Slicer plugin's `idx` also counts the segments that it leaves out of
    # the file, while the file numbers the rest from 1.
    numbers = [0, *(segment.value for segment in segments)]
    if (
        all("id" not in entry for entry in label_info)
        and numbers == sorted(set(numbers))
        and all(value <= len(segments) for _, value in values)
    ):
        return [Segment(segment.name, place) for place, segment in enumerate(segments, 1)]
    return segments


def _split(
    image: Image, values: set[tuple[int, int]], segments: Sequence[Segment]
) -> tuple[Label | None, Array | None]:
    """The plain segments as a label and the strokes as a map, each None if there are none."""
    meanings: dict[tuple[int, int], tuple[Region, bool]] = {}
    for segment in segments:
        if (place := (segment.layer, segment.value)) in values:
            meaning = region_named(segment.name)
            if meanings.setdefault(place, meaning) != meaning:
                raise InputError(f"The value {segment.value} has two names, one is {segment.name}.")
    if unnamed := sorted(value for _, value in values - meanings.keys()):
        known = ", ".join(f"{segment.value} {segment.name}" for segment in segments)
        raise InputError(f"The file holds the value {unnamed[0]}, which is none of: {known}.")

    maps: dict[bool, Array] = {}
    # Where layers overlap, the more specific region is painted last.
    order = [Region.WHOLE_TUMOR, Region.EDEMA, Region.ENHANCING_TUMOR, *Region]
    boxes = {layer: bounding_box(image.volumes[..., layer]) for layer, _ in meanings}
    for (layer, value), (region, is_stroke) in sorted(
        meanings.items(), key=lambda item: order.index(item[1][0])
    ):
        if region is Region.BACKGROUND and not is_stroke:
            continue
        if is_stroke not in maps:
            maps[is_stroke] = np.zeros(image.grid.shape, np.uint8, order="F")
        part = image.volumes[boxes[layer]][..., layer]
        maps[is_stroke][boxes[layer]][
            (part.round() if part.dtype.kind == "f" else part) == value
        ] = region
    tissues = any(region in TISSUES and not is_stroke for region, is_stroke in meanings.values())
    label = Label(maps[False], image.grid, tissues) if False in maps else None
    return label, maps.get(True)
