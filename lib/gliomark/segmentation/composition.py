"""Give each tumour voxel a tissue, from a network's scores and from how gliomas are built."""

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.cases.sequences import Sequence
from gliomark.marks.regions import Region
from gliomark.segmentation.masks import Voxels, dilate, erode, fill_holes

# Less than this (0.25 ml) in a large tumour is a vessel or noise far more often than enhancement.
_FEWEST_ENHANCING_VOXELS = 250
# Between these shares of enhancing tumour, the prior rises from nothing to its full log-odds.
_ENHANCING_SHARES, _RIM_LOG_ODDS = (0.02, 0.04), 10
_GAP_CELLS = 7
# T1ce above the rest of the tumour, in robust standard deviations.
_FAINTEST = 1.7
# With less than the first share enhancing, at least the second is core.
_HARDLY_ENHANCING, _LEAST_CORE = 0.005, 0.45


def with_priors(case: Case, logits: Array, tumour: Voxels) -> Array:
    """The tissues' logits (3, N) of a tumour's voxels, with what is known of gliomas.

    Core and edema can look alike. Where a tumour enhances, the core is what the rim encloses.
    Where it does not, the core is the half or so that looks most like one.
    """
    if not logits.size:
        return logits
    core, edema, enhancing = logits
    dull = np.maximum(core, edema)
    t1ce, bright = tumour.read(case.image[..., Sequence.T1CE.channel]), enhancing > dull
    if bright.any() and not bright.all():
        contrast = _quantile(t1ce[bright], 0.75) - _quantile(t1ce[~bright], 0.5)
        if contrast < _FAINTEST:
            core, enhancing = np.maximum(core, enhancing), np.full_like(core, -np.inf)
            dull, bright = np.maximum(core, edema), np.zeros_like(bright)
    trust = float(np.interp(bright.mean(), _ENHANCING_SHARES, (0, 1)))
    odds = core - edema
    if bright.mean() < _HARDLY_ENHANCING:
        odds -= min(_quantile(odds, 1 - _LEAST_CORE), 0)
    if trust:
        odds += trust * _RIM_LOG_ODDS * np.where(_enclosed(tumour, bright), np.float32(1), -1)
    # The likelier of the two keeps its logit, so that their contest with enhancement is as before.
    return np.stack([dull + odds.clip(max=0), dull - odds.clip(min=0), enhancing + trust])


def likeliest(logits: Array) -> Array:
    """Region codes (N,) from the tissues' logits (3, N). `argmax` is slow on so short an axis."""
    core, edema, enhancing = logits
    dull = (edema > core).view(np.uint8) + np.uint8(Region.NECROTIC_CORE)
    bright = (enhancing > np.maximum(core, edema)) * np.uint8(Region.ENHANCING_TUMOR)
    return np.asarray(np.maximum(dull, bright))


def likeliest_tissues(logits: Array) -> Array:
    """`likeliest` for a whole tumour, in which a trace of enhancement is none."""
    codes = likeliest(logits)
    enhancing = codes == Region.ENHANCING_TUMOR
    if np.count_nonzero(enhancing) < min(_FEWEST_ENHANCING_VOXELS, 0.05 * len(codes)):
        codes[enhancing] = Region.NECROTIC_CORE
    return codes


def _quantile(values: Array, share: float) -> float:
    """Of some thousands of the values, evenly spread."""
    return float(np.quantile(values[:: len(values) // 4000 + 1].astype(np.float32), share))


def _enclosed(tumour: Voxels, enhancing: Array) -> Array:
    """Which tumour voxels (N,) lie within the enhancing ones, once gaps in the rim are closed."""
    x, y, z = ((np.arange(size) + 1) // 2 + _GAP_CELLS for size in tumour.mask.shape)
    shape = [int(cells[-1]) + _GAP_CELLS + 2 for cells in (x, y, z)]
    flat = tumour.places(x, y, z, shape)
    filled = np.bincount(flat[enhancing], minlength=np.prod(shape)).reshape(shape)
    closed = erode(fill_holes(dilate(filled >= 4, _GAP_CELLS)), _GAP_CELLS)
    # The rim's own cells reach into the edema, so only those with no outside neighbour count.
    return np.asarray((erode(closed) | (closed & (filled < 2))).take(flat))
