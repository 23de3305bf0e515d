"""The `params` of each request. Keys that we don't know, paths among them, are never read."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from gliomark.cases.geometry import Array, Box, Grid
from gliomark.cases.sequences import Sequence
from gliomark.documents import decode_json
from gliomark.errors import InputError, LimitError
from gliomark.marks.ellipse import Ellipse, as_coordinates, ellipses_in_box
from gliomark.marks.ellipse_files import parse_ellipses
from gliomark.marks.marks import Marks
from gliomark.marks.regions import region_named
from gliomark.marks.scribbles import Scribbles
from gliomark.validation import validated

MAX_CLICKS = 2000


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


class Params(BaseModel, extra="allow"):
    client_id: str | None = Field(None, max_length=200)
    label_info: Any = None

    @property
    def user(self) -> str:
        return self.client_id or ""


class SampleParams(Params):
    sequence: Sequence | None = None
    wait: bool | None = None


class InferParams(Params):
    ellipses: Any = None
    roi: Any = None
    selected_label_name: str | None = None
    network: Literal["served", "none"] = "served"
    on_automatic: bool = False
    result_extension: str = ".nii.gz"
    result_compress: bool = True

    def marks(self, grid: Grid, inward: Array) -> Marks:
        """The ellipses and clicks. `inward` (4, 4) takes the client's world to that of `grid`."""
        drawn = parse_ellipses(self.ellipses) if self.ellipses else []
        return Marks(tuple(ellipse.moved(inward) for ellipse in drawn), self._clicks(grid))

    def _clicks(self, grid: Grid) -> Scribbles:
        """Voxel indices, listed under a region's name."""
        clicks = Scribbles()
        for key, points in (self.model_extra or {}).items():
            if (
                isinstance(points, list)
                and points
                and (isinstance(points[0], list) or _is_region(key))
            ):
                if len(clicks) + len(points) > MAX_CLICKS:
                    raise LimitError(f"There are more clicks than the limit of {MAX_CLICKS:,}.")
                indices = as_coordinates(points, (-1, 3), f"The clicks of {key[:80]}")
                clicks += Scribbles.from_clicks(
                    grid.to_world(indices.round()), region_named(key)[0]
                )
        return clicks

    def box(self, grid: Grid) -> Box:
        """The stock plugin's box, which comes neither sorted nor clipped, or the whole grid."""
        if not self.roi:
            return (slice(None),) * 3
        corners = as_coordinates(self.roi, (6,), "roi").reshape(3, 2).T
        box = grid.box_around(grid.to_world(corners))
        if not all(grid.crop(box).shape):
            raise InputError(f"The box {self.roi} lies outside the scan ({grid}).")
        return box

    def box_ellipses(self, grid: Grid) -> list[Ellipse]:
        if not self.roi:
            return []
        inner = grid.crop(self.box(grid))
        half = (np.array(inner.shape) - 1) / 2
        return ellipses_in_box(inner.to_world(half), inner.affine[:3, :3].T * half[:, None])


def parse_json(content: bytes, name: str) -> dict[str, Any]:
    values = decode_json(content or b"{}", name)
    if not isinstance(values, dict | None):
        raise InputError(f"{name} must be a JSON object.")
    return values or {}


def params_of[T: Params](kind: type[T], values: dict[str, Any], signed_in: str | None) -> T:
    """A user who has signed in goes by that name, whatever `client_id` says."""
    return validated(kind, values | {"client_id": signed_in} if signed_in else values)


def _is_region(name: str) -> bool:
    try:
        region_named(name)
    except InputError:
        return False
    return True
