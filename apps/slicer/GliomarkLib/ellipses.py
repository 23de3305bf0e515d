"""Ellipses as closed curves through the ends of their axes, and drawing one with a drag."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from GliomarkLib import storage

_SMALLEST_DRAG_PIXELS = 4
# Ahead of the observers that pan the view and pick markups.
_PRIORITY = 10.0


class Ellipses:
    def __init__(self, scene: Any) -> None:
        self._scene, self._curves = scene, list[Any]()

    @property
    def curves(self) -> list[Any]:
        """Those that the user has not deleted."""
        return [curve for curve in self._curves if curve.GetScene()]

    def add(self, on_placed: Callable[[], None] | None = None) -> Any:
        """A curve whose points are still to be placed. `on_placed` is called at the fourth."""
        curve = self._scene.AddNewNodeByClass("vtkMRMLMarkupsClosedCurveNode", "Ellipse")
        curve.CreateDefaultDisplayNodes()
        if display := curve.GetDisplayNode():
            display.SetSelectedColor(0.35, 0.78, 0.98)
            display.SetPropertiesLabelVisibility(False)
        if on_placed:
            curve.AddObserver(
                curve.PointPositionDefinedEvent,
                lambda node, _: (
                    on_placed() if node.GetNumberOfDefinedControlPoints() == 4 else None
                ),
            )
        self._curves.append(curve)
        return curve

    def markups(self) -> list[Any]:
        """As Slicer saves them. A curve with no point yet is left out."""
        begun = [curve for curve in self.curves if curve.GetNumberOfDefinedControlPoints()]
        files = [json.loads(storage.write(curve, ".mrk.json")) for curve in begun]
        keys = ("type", "coordinateSystem", "controlPoints")
        return [{key: file["markups"][0][key] for key in keys} for file in files]


def place(curve: Any, center: ArrayLike, semi_axes: ArrayLike) -> None:
    """Make a curve this ellipse, in RAS millimetres."""
    curve.RemoveAllControlPoints()
    for half in (*np.asarray(semi_axes), *-np.asarray(semi_axes)):
        curve.AddControlPoint(*np.add(center, half))


class Drag:
    """Takes over the left button in the slice views, until one ellipse has been drawn."""

    def __init__(self, on_drawn: Callable[[], None]) -> None:
        self._on_drawn = on_drawn
        self._observers: dict[tuple[Any, str], int] = {}
        self._first: Any = None
        self._curve: Any = None

    def start(self, ellipses: Ellipses, views: list[tuple[Any, Any]]) -> None:
        """Each view is an interactor and its slice node."""
        self.stop()
        for interactor, plane in views:
            for event in ("LeftButtonPressEvent", "MouseMoveEvent", "LeftButtonReleaseEvent"):
                handler = partial(self._handle, ellipses, plane)
                self._observers[interactor, event] = interactor.AddObserver(
                    event, handler, _PRIORITY
                )

    def stop(self) -> None:
        for (interactor, _), tag in self._observers.items():
            interactor.RemoveObserver(tag)
        self._observers, self._first, self._curve = {}, None, None

    def _handle(self, ellipses: Ellipses, plane: Any, interactor: Any, event: str) -> None:
        pixel = np.array(interactor.GetEventPosition())
        if event == "LeftButtonPressEvent":
            self._first = pixel
        if self._first is None:
            return
        interactor.GetCommand(self._observers[interactor, event]).AbortFlagOn()
        half = (pixel - self._first) / 2
        if abs(half).min() >= _SMALLEST_DRAG_PIXELS / 2:
            self._curve = self._curve or ellipses.add()
            to_world = plane.GetXYToRAS().MultiplyDoublePoint
            center = to_world([*(pixel - half), 0, 1])[:3]
            place(self._curve, center, [to_world([*row, 0, 0])[:3] for row in np.diag(half)])
        if event == "LeftButtonReleaseEvent":
            self._first = None
            if self._curve:
                self.stop()
                self._on_drawn()
