"""The ellipse paper's measures of whole tumour against everything else."""

from typing import Any

import numpy as np

from gliomark.cases.geometry import Array
from gliomark.evaluation.slices import paper_slices
from gliomark.marks.label import Label

SLICE_SIZE = 176


def confusion(result: Label, reference: Label, *, nine_slices: bool = False) -> Array:
    """Voxel counts (2, 2): rows are predicted tumour and not, columns true tumour and not."""
    grid = reference.grid.canonical()
    ours, theirs = result.on(grid).codes != 0, reference.on(grid).codes != 0
    total = ours.size
    if nine_slices:
        slices = paper_slices(theirs, grid.spacing)
        ours, theirs = (
            np.concatenate([np.moveaxis(mask, axis, 0)[index].ravel() for axis, index in slices])
            for mask in (ours, theirs)
        )
        # Specificity depends on the field of view, which in the paper is 176 mm square.
        total = sum(
            round(SLICE_SIZE**2 / np.delete(grid.spacing, axis).prod()) for axis, _ in slices
        )
    both, predicted, true = (np.count_nonzero(mask) for mask in (ours & theirs, ours, theirs))
    return np.array([[both, predicted - both], [true - both, total - predicted - true + both]])


def measures(matrices: list[Array]) -> dict[str, Any]:
    """Means over cases. The confusion matrix is in shares of each true class."""
    (tp, fp), (fn, tn) = np.moveaxis(np.array(matrices), 0, -1)

    def share(part: Array, whole: Array) -> float:
        return float(np.where(whole > 0, part / np.maximum(whole, 1), 1).mean())

    accuracy, specificity = share(tp, tp + fn), share(tn, tn + fp)
    return {
        "dice": share(2 * tp, 2 * tp + fp + fn),
        "jaccard": share(tp, tp + fp + fn),
        "tumor_accuracy": accuracy,
        "specificity": specificity,
        "confusion_matrix": [[accuracy, 1 - specificity], [1 - accuracy, specificity]],
    }
