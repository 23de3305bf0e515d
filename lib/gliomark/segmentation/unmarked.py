"""Find tissue that looks like the marked lesion but that no mark reaches."""

from dataclasses import dataclass

import cc3d
import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, indices_of
from gliomark.cases.separable import smooth
from gliomark.segmentation.appearance import Appearance
from gliomark.segmentation.extent import Extent
from gliomark.segmentation.masks import dilate

_STEP = 4
_SMALLEST_ML = 1.0
_LOG_ODDS = 2.0


@dataclass(frozen=True, eq=False)
class Lookalikes:
    """`lesions` are separate from the marked tumour, each as its `center` (RAS) and `volume_ml`."""

    lesions: list[dict[str, object]]
    _parts: Array
    _separate: Array
    _shape: tuple[int, ...]

    def mask(self, *, separate_only: bool) -> Array:
        """The lookalikes with a margin, on the working grid."""
        coarse = self._separate[self._parts] if separate_only else self._parts != 0
        # Each lattice voxel stands at the middle of the voxels that it covers.
        covering = [
            np.minimum((np.arange(size) + _STEP // 2) // _STEP, count - 1)
            for size, count in zip(self._shape, coarse.shape, strict=True)
        ]
        return np.asarray(dilate(coarse, 3)[np.ix_(*covering)])


def find_lookalikes(
    case: Case, look: Appearance, extents: list[Extent], tumour: Array
) -> Lookalikes:
    lattice = (slice(None, None, _STEP),) * 3
    grid, head, marked = case.working.crop(lattice), case.head[lattice], tumour[lattice]
    features = look.features(_STEP * indices_of(head))
    scores = np.full(head.shape, -5, np.float32)
    if extents:
        scores[head] = np.max([extent.resemblance(features) for extent in extents], axis=0)
    alike = (smooth(scores, 0.7) > _LOG_ODDS) & ~dilate(marked)
    parts = cc3d.connected_components(cc3d.dust(alike, round(_SMALLEST_ML / grid.voxel_ml)))
    separate = np.ones(parts.max() + 1, bool)
    separate[[0, *np.unique(parts[dilate(marked, 2)])]] = False
    lesions: list[dict[str, object]] = []
    for number in np.flatnonzero(separate):
        indices = indices_of(parts == number)
        center = grid.to_world(indices.mean(0)).round(1).tolist()
        lesions.append({"center": center, "volume_ml": round(len(indices) * grid.voxel_ml, 1)})
    return Lookalikes(lesions, parts, separate, tumour.shape)
