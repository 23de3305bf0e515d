"""Give each tumour voxel a tissue, from a network's scores and from how gliomas are built."""

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, bounding_box
from gliomark.cases.sequences import Sequence
from gliomark.marks.regions import Region
from gliomark.segmentation.masks import dilate, erode, fill_holes, indices_of

# Less than this (0.25 ml) in a large tumour is a vessel or noise far more often than enhancement.
_FEWEST_ENHANCING_VOXELS = 250
# Between these shares of enhancing tumour, the prior rises from nothing to its full log-odds.
_ENHANCING_SHARES, _RIM_LOG_ODDS = (0.02, 0.04), 10
_GAP_CELLS = 7
# T1ce above the rest of the tumour, in robust standard deviations.
_FAINTEST = 1.7
# With less than the first share enhancing, at least the second is core.
_HARDLY_ENHANCING, _LEAST_CORE = 0.005, 0.45


def with_priors(case: Case, logits: Array, tumour: Array) -> Array:
    """The tissues' logits (3, N) for each true voxel of `tumour`, with what is known of gliomas.

    Core and edema can look alike. Where a tumour enhances, the core is what the rim encloses.
    Where it does not, the core is the half or so that looks most like one.
    """
    if not logits.size:
        return logits
    core, edema, enhancing = logits
    dull = np.maximum(core, edema)
    t1ce, bright = case.image[tumour, Sequence.T1CE.channel].astype(np.float32), enhancing > dull
    if bright.any() and not bright.all():
        contrast = np.percentile(t1ce[bright], 75) - np.median(t1ce[~bright])
        if contrast < _FAINTEST:
            core, enhancing = np.maximum(core, enhancing), np.full_like(core, -np.inf)
            dull, bright = np.maximum(core, edema), np.zeros_like(bright)
    trust = float(np.interp(bright.mean(), _ENHANCING_SHARES, (0, 1)))
    odds = core - edema
    if bright.mean() < _HARDLY_ENHANCING:
        odds -= min(np.quantile(odds, 1 - _LEAST_CORE), 0)
    if trust:
        odds += trust * _RIM_LOG_ODDS * (2 * _enclosed(tumour, bright) - 1)
    # The likelier of the two keeps its logit, so that their contest with enhancement is as before.
    return np.stack([dull + odds.clip(max=0), dull - odds.clip(min=0), enhancing + trust])


def likeliest_tissues(logits: Array) -> Array:
    """Region codes (N,) from the tissues' logits (3, N) of a whole tumour."""
    codes: Array = logits.argmax(axis=0).astype(np.uint8) + 1
    enhancing = codes == Region.ENHANCING_TUMOR
    if np.count_nonzero(enhancing) < min(_FEWEST_ENHANCING_VOXELS, 0.05 * len(codes)):
        codes[enhancing] = Region.NECROTIC_CORE
    return codes


def _enclosed(tumour: Array, enhancing: Array) -> Array:
    """Which tumour voxels (N,) lie within the enhancing ones, once gaps in the rim are closed."""
    cells = indices_of(tumour[bounding_box(tumour)]) // 2 + _GAP_CELLS + 1
    shape = (cells.max(axis=0) + _GAP_CELLS + 2).tolist()
    flat: Array = np.asarray(np.ravel_multi_index(tuple(cells.T), shape))
    filled = np.bincount(flat[enhancing], minlength=np.prod(shape)).reshape(shape)
    closed = erode(fill_holes(dilate(filled >= 4, _GAP_CELLS)), _GAP_CELLS)
    # The rim's own cells reach into the edema, so only those with no outside neighbour count.
    return np.asarray((erode(closed) | (closed & (filled < 2))).ravel()[flat])
