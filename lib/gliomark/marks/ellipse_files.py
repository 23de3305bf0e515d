"""Ellipses from our JSON form, 3D Slicer markups and DICOM SR: a file, a folder or a zip."""

import io
import json
import zipfile
from collections.abc import Iterable
from itertools import combinations
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gliomark.cases.geometry import LPS_TO_RAS, Array
from gliomark.cases.images import is_dicom, read_file
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.documents import check_json, check_length, decode_json
from gliomark.errors import InputError, LimitError
from gliomark.marks.ellipse import Ellipse, as_coordinates, ellipses_in_box

MAX_ELLIPSES = 200
MAX_ZIP_ENTRIES = 10_000


def read_ellipses(
    *paths: str | PathLike[str], case: CaseFiles | str | PathLike[str] | None = None
) -> list[Ellipse]:
    """Read files, zips and folders together, since an ellipse's two lines are two files.

    A DICOM SR needs the folder of the prepared `case` on whose series it was drawn.
    """
    files = [
        file
        for path in map(Path, paths)
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if file == path or _is_markup(file.relative_to(path).as_posix())
    ]
    return decode_ellipses(((file.name, read_file(file)) for file in files), case)


def decode_ellipses(
    files: Iterable[tuple[str, bytes]], case: CaseFiles | str | PathLike[str] | None = None
) -> list[Ellipse]:
    """Ellipses from the names and contents of files."""
    documents = []
    for name, content in files:
        check_length(len(content), name)
        if is_dicom(content):
            documents.append([ellipse.to_json() for ellipse in _from_sr(name, content, case)])
            continue
        for member, text in _unzip(name, content) if content[:2] == b"PK" else [(name, content)]:
            documents.append(decode_json(text, member))
    if not documents:
        raise InputError("No .json file of ellipses or markups was found.")
    return parse_ellipses(*documents)


def encode_ellipses(ellipses: Iterable[Ellipse]) -> bytes:
    return json.dumps({"ellipses": [ellipse.to_json() for ellipse in ellipses]}).encode()


def parse_ellipses(*documents: Any) -> list[Ellipse]:
    """Ellipses from parsed JSON: `{"ellipses": [...]}`, that list alone, or Slicer's markups."""
    entries, markups = [], []
    for document in documents:
        found = {"ellipses": document} if isinstance(document, list) else document
        if not isinstance(found, dict) or not found.keys() & {"ellipses", "markups"}:
            raise InputError('Ellipses must be {"ellipses": [...]} or a 3D Slicer markups file.')
        entries += _objects(found, "ellipses")
        markups += _objects(found, "markups")
    if len(entries) + len(markups) > MAX_ELLIPSES:
        raise LimitError(f"There are more ellipses than the limit of {MAX_ELLIPSES}.")
    ellipses = [Ellipse(entry.get("center"), entry.get("semi_axes")) for entry in entries]
    return ellipses + _from_markups(markups)


def _from_sr(
    name: str, content: bytes, case: CaseFiles | str | PathLike[str] | None
) -> list[Ellipse]:
    # Imported here because this module also runs on Python 3.12, without pydicom.
    from gliomark.dicom.read_sr import decode_sr

    if isinstance(case, str | PathLike):
        found = list(find_cases(Path(case)).values())
        case = found[0] if len(found) == 1 else None
    if case is None:
        raise InputError(
            f"{name} is DICOM, and needs its prepared case's folder, in that case's own space."
        )
    return decode_sr(content, name, case)


def _objects(parent: dict[str, Any], key: str) -> list[Any]:
    entries = parent.get(key, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f'"{key}" must be a list of objects.')
    return entries


def _is_markup(name: str) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)
    return name.lower().endswith(".json") and not hidden


def _unzip(name: str, content: bytes) -> list[tuple[str, bytes]]:
    if content.count(b"PK\x01\x02") > MAX_ZIP_ENTRIES:
        raise LimitError(f"{name} has more entries than the limit of {MAX_ZIP_ENTRIES:,}.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if _is_markup(member.filename)]
            check_length(sum(member.file_size for member in members), f"Unpacked, {name}")
            # A member may hold more than it claims. Only deflate is sure to stop where it is told.
            if {m.compress_type for m in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise InputError(f"{name} is not compressed in the usual way. Zip it with deflate.")
            files = sorted((m.filename, archive.open(m).read(m.file_size)) for m in members)
    except InputError:
        raise
    # zipfile passes on whatever its decompressors raise.
    except Exception as error:
        raise InputError(f"{name} is a damaged zip file ({error}).") from error
    check_json(b"".join(text for _, text in files), f"Unpacked, {name}")
    return files


def _from_markups(markups: list[dict[str, Any]]) -> list[Ellipse]:
    ellipses, lines = [], []
    for markup in markups:
        system = markup.get("coordinateSystem", "LPS")
        if system not in ("LPS", "RAS") or markup.get("coordinateUnits", "mm") != "mm":
            raise InputError("Markups must be in LPS or RAS coordinates, in mm.")
        to_ras = LPS_TO_RAS if system == "LPS" else np.ones(3)
        placed = [
            as_coordinates(point.get("position"), (3,), "A control point's position") * to_ras
            for point in _objects(markup, "controlPoints")
            if _is_placed(point)
        ]
        match markup.get("type"), len(placed):
            case "ROI", _ if placed or "controlPoints" not in markup:
                ellipses += _from_roi(markup, to_ras)
            case _, 0:
                pass  # Slicer also saves a markup that was created but never placed.
            case "ClosedCurve", _:
                ellipses.append(Ellipse.from_outline(np.array(placed)))
            case "Line", 2:
                lines.append(np.array(placed))
            case kind, count:
                raise InputError(
                    f"A markup of type {kind} with {count} points is not an ellipse. "
                    "Use a closed curve, two crossing lines or an ROI box."
                )
    if markups and not ellipses and not lines:
        raise InputError("The markups have no placed points.")
    return ellipses + _pair_lines(lines)


def _is_placed(point: dict[str, Any]) -> bool:
    status = point.get("positionStatus", "defined")
    if status not in ("defined", "undefined", "preview", "missing"):
        raise InputError(f'A control point\'s positionStatus is {status!r:.80}, not "defined".')
    return bool(status == "defined" and point.get("position") != "")


def _from_roi(markup: dict[str, Any], to_ras: Array) -> list[Ellipse]:
    center = as_coordinates(markup.get("center"), (3,), "An ROI's center")
    size = as_coordinates(markup.get("size"), (3,), "An ROI's size")
    orientation = markup.get("orientation", np.eye(3).ravel())
    axes = as_coordinates(orientation, (9,), "An ROI's orientation").reshape(3, 3).T
    return ellipses_in_box(center * to_ras, axes * to_ras * size[:, None] / 2)


def _pair_lines(lines: list[Array]) -> list[Ellipse]:
    """Join the lines that cross, closest crossing first."""
    gaps = {(i, j): _gap(lines[i], lines[j]) for i, j in combinations(range(len(lines)), 2)}
    ellipses, single = [], set(range(len(lines)))
    for (i, j), gap in sorted(gaps.items(), key=lambda item: item[1]):
        if gap < 3 and {i, j} <= single:
            single -= {i, j}
            ellipses.append(Ellipse.from_axes(lines[i], lines[j]))
    if single:
        raise InputError(
            "A line crosses no other line. An ellipse needs its long and its short axis, on one "
            "slice: give both files."
        )
    return ellipses


def _gap(first: Array, second: Array) -> float:
    """By how many millimetres two lines miss each other; infinite if they are near parallel."""
    axes = np.array([first[1] - first[0], second[0] - second[1]])
    if np.linalg.norm(np.cross(*axes)) <= 0.5 * np.linalg.norm(axes, axis=1).prod():
        return np.inf
    along = np.linalg.lstsq(axes.T, second[0] - first[0])[0].clip(0, 1)
    return float(np.linalg.norm(along @ axes - (second[0] - first[0])))
