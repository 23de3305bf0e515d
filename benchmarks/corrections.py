"""A simulated user who corrects the worst error."""

import numpy as np
from scipy import ndimage

from gliomark import Label, Region, Scribbles
from gliomark.cases.geometry import bounding_box
from gliomark.marks.regions import TISSUES
from gliomark.marks.simulate import main_lesion, widest_slice
from gliomark.segmentation.masks import erode

_STROKE_VOXELS = 60


def correction(result: Label, reference: Label) -> Scribbles:
    """A short stroke along the middle of the largest thick error, on its widest axial slice."""
    box = bounding_box(result.codes | reference.codes, margin=2)
    found, true, grid = result.codes[box], reference.codes[box], reference.grid.crop(box)
    errors = {}
    for region in (Region.BACKGROUND, *TISSUES):
        wrong = erode((true == region % Region.BACKGROUND) & (found != true))
        errors[region] = (
            main_lesion(Label(wrong.view(np.uint8), grid, False)) if wrong.any() else wrong
        )
    region = max(errors, key=lambda region: errors[region].sum())
    height = widest_slice(errors[region], 2)
    depth = ndimage.distance_transform_edt(errors[region][..., height])
    middle = np.argwhere((depth > 0) & (depth >= 0.6 * depth.max()))
    deepest = np.unravel_index(depth.argmax(), depth.shape)
    stroke = np.zeros_like(true)
    stroke[
        *middle[np.linalg.norm(middle - deepest, axis=1).argsort()[:_STROKE_VOXELS]].T, height
    ] = region
    return Scribbles.from_map(stroke, grid)
