"""An ellipse on any plane, in world coordinates."""

import reprlib
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gliomark.cases.geometry import Array
from gliomark.errors import InputError

MIN_RADIUS_MM, MAX_RADIUS_MM = 0.5, 300


def as_coordinates(values: Any, shape: tuple[int, ...], what: str) -> Array:
    """Finite numbers of a given shape, where -1 is any length."""
    try:
        array = np.array(values, dtype=float)
    except (ValueError, TypeError, OverflowError):
        array = np.empty(())
    fits = array.ndim == len(shape) and all(
        n in (-1, m) for n, m in zip(shape, array.shape, strict=True)
    )
    if not fits or not (np.abs(array) < 1e6).all():
        wanted = "×".join("N" if size < 0 else str(size) for size in shape)
        raise InputError(
            f"{what} must be {wanted} finite numbers, not {reprlib.repr(values)[:80]}."
        )
    return array


@dataclass(frozen=True, eq=False, init=False)
class Ellipse:
    """`center` (3,) and two `semi_axes` (2, 3), in RAS millimetres.

    The axes need not be perpendicular: the outline is `center + cos(t)·a + sin(t)·b`.
    """

    center: Array
    semi_axes: Array

    def __init__(self, center: ArrayLike, semi_axes: ArrayLike) -> None:
        object.__setattr__(self, "center", as_coordinates(center, (3,), "An ellipse's center"))
        axes = as_coordinates(semi_axes, (2, 3), "An ellipse's semi_axes")
        object.__setattr__(self, "semi_axes", axes)
        major, minor = self.radii
        if minor < MIN_RADIUS_MM:
            raise InputError(
                f"An ellipse has (almost) zero size: its radii are {major:.2g} and {minor:.2g} mm. "
                "Its two semi-axes must have a length and point in different directions."
            )
        if major > MAX_RADIUS_MM:
            raise InputError(f"An ellipse has a radius of {major:.0f} mm, larger than any head.")

    @property
    def radii(self) -> Array:
        """The longest and the shortest radius."""
        return np.linalg.svd(self.semi_axes, compute_uv=False)

    @cached_property
    def normal(self) -> Array:
        normal = np.cross(*self.semi_axes)
        return np.asarray(normal / np.linalg.norm(normal))

    def outline(self, count: int = 32, scale: float = 1) -> Array:
        """Points (count, 3) on the ellipse."""
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        unit = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return np.asarray(self.center + scale * unit @ self.semi_axes)

    def locate(self, points: Array) -> tuple[Array, Array]:
        """For points (..., 3): the scale of the ellipse that passes under each, and its height."""
        local = (points - self.center) @ np.linalg.inv(np.vstack([self.semi_axes, self.normal]))
        return np.sqrt(local[..., 0] ** 2 + local[..., 1] ** 2), local[..., 2]

    def moved(self, motion: Array) -> Self:
        """By an affine map (4, 4) of the world."""
        turn = motion[:3, :3]
        return type(self)(turn @ self.center + motion[:3, 3], self.semi_axes @ turn.T)

    def to_json(self) -> dict[str, Any]:
        return {"center": self.center.tolist(), "semi_axes": self.semi_axes.tolist()}

    @classmethod
    def from_axes(cls, first: Array, second: Array) -> Self:
        """From the ends (2, 3) of each axis. Lines drawn by eye need not bisect each other."""
        axes = np.array([first[0] - first[1], second[0] - second[1]]) / 2
        # Each line gives the centre along its own direction.
        between = second.mean(0) - first.mean(0)
        along = np.linalg.lstsq(axes.T, between)[0]
        return cls(first.mean(0) + along[1] * axes[1], axes)

    @classmethod
    def from_outline(cls, points: Array) -> Self:
        """From points (N, 3) placed in order round a lesion. Four are the ends of the axes."""
        if len(points) < 4:
            raise InputError(f"A closed curve needs 4 or more placed points, not {len(points)}.")
        middle = points.mean(0)
        plane = np.linalg.svd(points - middle, full_matrices=False)[2][:2]
        flat = (points - middle) @ plane.T
        if np.abs(flat @ plane + middle - points).max() > 3 + 0.1 * np.abs(flat).max():
            raise InputError(
                "A closed curve's points do not lie in one plane. Draw it on one slice."
            )
        if len(points) == 4:
            ordered = points[np.argsort(np.arctan2(flat[:, 1], flat[:, 0]))]
            return cls.from_axes(ordered[0::2], ordered[1::2])
        center, axes = _fit_conic(flat)
        return cls(middle + center @ plane, axes @ plane)


def ellipses_in_box(center: Array, half_edges: Array, thinnest_mm: float = 2) -> list[Ellipse]:
    """The three ellipses inscribed in a box of `half_edges` (3, 3), or one if the box is flat."""
    lengths = np.linalg.norm(half_edges, axis=1)
    edges = half_edges[(2 * lengths > thinnest_mm) & (lengths > 0.1 * lengths.max())]
    if len(edges) < 2:
        raise InputError("The box has (almost) zero size. Drag it across the lesion.")
    return [Ellipse(center, pair) for pair in combinations(edges, 2)]


def _fit_conic(points: Array) -> tuple[Array, Array]:
    """The least-squares ellipse through points (N, 2) round the origin: centre and semi-axes."""
    x, y = points.T
    a, b, c, d, e = np.linalg.lstsq(np.stack([x * x, x * y, y * y, x, y], 1), np.ones_like(x))[0]
    form = np.array([[a, b / 2], [b / 2, c]])
    curvatures, directions = np.linalg.eigh(form)
    if curvatures.min() <= 1e-9:
        raise InputError("A closed curve's points fit no ellipse. Place them all round the lesion.")
    center = np.linalg.solve(form, [-d / 2, -e / 2])
    return center, (directions * np.sqrt((1 + center @ form @ center) / curvatures)).T
