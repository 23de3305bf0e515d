"""The picture by which a person checks a prepared case."""

import io

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from gliomark.preparation.alignment import Aligned


def check_picture(title: str, aligned: Aligned) -> bytes:
    """A PNG: each sequence in a row, with the brain's outline and common guide lines."""
    x, y, z = (round(at) for at in ndimage.center_of_mass(aligned.brain[::2, ::2, ::2]))
    # The axis and index of each slice. The sagittal one is off the midline, which shows little.
    slices = [(2, 2 * z - 25), (2, 2 * z), (2, 2 * z + 25), (1, 2 * y), (0, 2 * x + 20)]
    figure = Figure((12, 2.5 * len(aligned.heads) + 0.5), facecolor="black")
    rows = figure.subplots(len(aligned.heads), len(slices), squeeze=False)
    figure.subplots_adjust(0.03, 0, 1, 1 - 0.5 / figure.get_figheight(), 0, 0)
    for row, (sequence, head) in zip(rows, aligned.heads.items(), strict=True):
        white = 1.1 * np.percentile(head[aligned.brain][::11], 99.5)
        for axes, (axis, index) in zip(row, slices, strict=True):
            plane, outline = (v.take(index, axis, mode="clip").T for v in (head, aligned.brain))
            axes.imshow(plane, "gray", vmin=0, vmax=white, origin="lower")
            axes.contour(outline, [0.5], colors="orange", linewidths=0.7)
            axes.set(xticks=range(0, plane.shape[1], 40), yticks=range(0, plane.shape[0], 40))
            axes.tick_params(length=0, labelbottom=False, labelleft=False)
            axes.grid(color="cyan", alpha=0.3, linewidth=0.5)
        row[0].set_ylabel(sequence.caption, color="white")
    caption = f"{title}: what lies outside the orange line is removed. Left is on the left."
    figure.suptitle(caption, color="white", y=1 - 0.15 / figure.get_figheight(), parse_math=False)
    figure.savefig(content := io.BytesIO(), format="png", dpi=100)
    return content.getvalue()
