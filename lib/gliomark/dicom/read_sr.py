"""The ellipses in a DICOM SR, as OHIF's viewer saves them."""

from collections.abc import Iterator

import numpy as np
from nibabel.affines import apply_affine
from pydicom import Dataset

from gliomark.cases.geometry import LPS_TO_RAS, Array
from gliomark.cases.studies import CaseFiles
from gliomark.dicom.objects import dicom_origins, opened
from gliomark.errors import InputError
from gliomark.marks.ellipse import Ellipse, as_coordinates
from gliomark.preparation.dicom import frames_of, read_header
from gliomark.preparation.origin import Origin


def decode_sr(content: bytes, name: str, files: CaseFiles) -> list[Ellipse]:
    """In the space of a prepared case, on whichever of its series each was drawn."""
    if not (origins := dicom_origins(files)):
        raise InputError(
            f"{name} is DICOM, but the images that it refers to are not known. Use the case that "
            "`gliomark prepare` makes from them."
        )
    with opened(content, name, "SR") as report:
        # A report repeats an ellipse for each of its measurements.
        drawn = dict.fromkeys(_ellipses_in(report))
    if not drawn:
        raise InputError(f"{name} holds no ellipse that was drawn on an image (SCOORD ELLIPSE).")
    ellipses = []
    for uid, frame, numbers in drawn:
        if (origin := next((o for o in origins if uid in o.instance_uids), None)) is None:
            raise InputError(f"{name} has an ellipse on an image that is no part of {files.id}.")
        # DICOM counts from the corner of the first pixel, and a grid from its centre.
        pixels = as_coordinates(numbers, (8,), f"An ellipse of {name}").reshape(4, 2) - 0.5
        points = origin.grid.to_world(np.insert(pixels, 2, _slice(origin, uid, frame), axis=1))
        ends: Array = apply_affine(np.array(origin.to_prepared), points)
        ellipses.append(Ellipse.from_axes(ends[:2], ends[2:]))
    return ellipses


def _ellipses_in(item: Dataset) -> Iterator[tuple[str, int, tuple[float, ...]]]:
    """The image's UID, the frame's number from 1, and the ends of both axes."""
    children = item.get("ContentSequence", [])
    if item.get("ValueType") == "SCOORD" and item.GraphicType == "ELLIPSE":
        image = next(c for c in children if c.ValueType == "IMAGE").ReferencedSOPSequence[0]
        frame = int(image.get("ReferencedFrameNumber") or 1)
        yield str(image.ReferencedSOPInstanceUID), frame, tuple(item.GraphicData)
    for child in children:
        yield from _ellipses_in(child)


def _slice(origin: Origin, uid: str, frame: int) -> float:
    if len(set(origin.instance_uids)) == origin.shape[2]:
        return origin.instance_uids.index(uid)
    path = origin.dicom_files()[origin.instance_uids.index(uid)]
    frames = frames_of(read_header(path) or Dataset(), path)
    if not 1 <= frame <= len(frames):
        raise InputError(f"An ellipse is on frame {frame} of an image that has {len(frames)}.")
    return float(origin.grid.to_voxel(frames[frame - 1].position * LPS_TO_RAS)[2])
