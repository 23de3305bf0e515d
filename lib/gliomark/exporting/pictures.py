"""Slices of a case with its label and its diameters."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box
from gliomark.cases.sequences import Sequence
from gliomark.evaluation.measurements import Focus
from gliomark.marks.label import Label
from gliomark.marks.regions import COLOURS

# By the axis that is sliced: the view, and the sides at the picture's left and right.
_VIEWS = {2: ("axial", "R", "L"), 1: ("coronal", "R", "L"), 0: ("sagittal", "A", "P")}
_INCHES = 3.2


def lesion_picture(case: Case, label: Label, center: Array) -> bytes:
    """Three views through a point, as PNG."""
    codes, figure = label.on(case.working).codes, _figure(len(_VIEWS))
    tints = np.zeros((max(COLOURS) + 1, 4))
    tints[list(COLOURS)] = [to_rgba(colour, 0.45) for colour in COLOURS.values()]
    for panel, axis in zip(figure.axes, _VIEWS, strict=True):
        index = _show(panel, case, case.sequences[0], axis, center)
        plane = np.moveaxis(codes, axis, 0)[index].T
        panel.imshow(tints[plane], origin="lower", interpolation="nearest")
    return _png(figure)


def diameters_picture(case: Case, focus: Focus) -> bytes:
    """The measured slice, whole and enlarged, and then that of the outer diameters, as PNG."""
    sequence = Sequence.T1CE if Sequence.T1CE in case.sequences else case.sequences[0]
    figure, half = _figure(3), max(0.8 * focus.outer.lengths_mm[0], 25)
    pairs = (focus.diameters, focus.diameters, focus.outer)
    for panel, pair in zip(figure.axes, pairs, strict=True):
        _show(panel, case, sequence, 2, pair.ends.mean(axis=(0, 1)))
        ends = case.working.to_voxel(pair.ends)[..., :2]
        for line in ends:
            panel.plot(*line.T, "--" if pair is focus.outer else "-", color="#00e5ff", lw=1.2)
        if panel is not figure.axes[0]:
            _frame(panel, ends.mean(axis=(0, 1)), half)
    return _png(figure)


def _figure(panels: int) -> Figure:
    figure = Figure((panels * _INCHES, _INCHES), facecolor="black")
    for number in range(panels):
        figure.add_axes(((number + 0.01) / panels, 0, 0.98 / panels, 1)).set_axis_off()
    return figure


def _show(panel: Axes, case: Case, sequence: Sequence, axis: int, point: Array) -> int:
    """Draw the slice through a point as radiologists view it, and return its index."""
    index = int(np.clip(round(case.working.to_voxel(point)[axis]), 0, case.head.shape[axis] - 1))
    scan = case.image[..., sequence.channel]
    low, high = np.percentile(
        scan[::3, ::3, ::3][case.head[::3, ::3, ::3]].astype(float), (0.5, 99.9)
    )
    plane = np.moveaxis(scan, axis, 0)[index].T.astype(float)
    panel.imshow(plane, "gray", vmin=low, vmax=high, origin="lower", interpolation="bilinear")
    box = bounding_box(case.head)
    middle = np.delete([(part.start + part.stop - 1) / 2 for part in box], axis)
    _frame(panel, middle, 0.55 * max(part.stop - part.start for part in box))
    view, left, right = _VIEWS[axis]
    texts = [(0.02, 0.95, f"{sequence.caption}, {view}"), (0.02, 0.5, left), (0.95, 0.5, right)]
    for x, y, text in texts:
        rim = [withStroke(linewidth=2, foreground="black")]
        panel.text(x, y, text, color="white", size=9, transform=panel.transAxes, path_effects=rim)
    return index


def _frame(panel: Axes, middle: Array, half: float) -> None:
    panel.set(xlim=(middle[0] + half, middle[0] - half), ylim=(middle[1] - half, middle[1] + half))


def _png(figure: Figure) -> bytes:
    figure.savefig(stream := io.BytesIO(), format="png", dpi=110, pil_kwargs={"compress_level": 3})
    return stream.getvalue()
