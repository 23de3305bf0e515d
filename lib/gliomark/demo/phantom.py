"""A brain-like phantom with a glioma-like lesion, in four sequences."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.sequences import Sequence
from gliomark.marks.label import Label
from gliomark.marks.regions import Region

GRID = Grid((144, 176, 128), from_matvec(np.eye(3), (-72, -88, -64)))
_FLUID, _GREY, _WHITE = 4, 5, 6
# By code: air, necrotic core, edema, enhancing tumour, fluid, grey matter, white matter.
_INTENSITIES = {
    Sequence.FLAIR: (0, 520, 820, 680, 130, 500, 400),
    Sequence.T1CE: (0, 330, 460, 1050, 180, 480, 580),
    Sequence.T2: (0, 1050, 830, 660, 1150, 540, 380),
    Sequence.T1: (0, 330, 450, 440, 180, 470, 600),
}


def phantom(seed: int) -> tuple[dict[Sequence, Array], Label]:
    """Scans (X, Y, Z) int16 on `GRID`, and the label that they were drawn from."""
    rng = np.random.default_rng(seed)
    axes = [np.arange(size, dtype=np.float32) - size / 2 for size in GRID.shape]
    x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)

    def blob(center: Array, radii: Array) -> Array:
        squares = [
            ((at - float(c)) / float(r)) ** 2
            for at, c, r in zip((x, y, z), center, radii, strict=True)
        ]
        return np.asarray(np.sqrt(squares[0] + squares[1] + squares[2]))

    brain = blob(np.zeros(3), np.array([64, 80, 56]) * rng.uniform(0.93, 1)) + 0.012 * _texture(
        rng, 16
    )
    folds = np.abs(_texture(rng, 9)) + 7 * np.maximum(0.9 - brain, 0) ** 1.5
    codes = np.full(GRID.shape, _WHITE, np.uint8)
    fissure = np.abs(x) + 30 * np.maximum(0.45 - brain, 0)
    codes[(folds < 0.6) | (brain > 0.95) | (fissure < 4)] = _GREY
    codes[(folds < 0.13) | (fissure < 1)] = _FLUID
    for side in (-1, 1):
        bent = np.hypot((x - side * (7 + y**2 / 90)) / 5, (z - 6 + y**2 / 120) / 8)
        codes[np.hypot(bent, y / 34) < 1] = _FLUID

    center = rng.uniform((24, -32, -8), (32, 32, 16)) * np.array([rng.choice([-1, 1]), 1, 1])
    radii = rng.uniform(15, 24) * rng.uniform(0.85, 1.2, 3)
    lesion = blob(center, radii) + 0.1 * _texture(rng, 10)
    core = blob(center + rng.normal(0, 2, 3), 0.6 * radii) + 0.09 * _texture(rng, 6)
    codes[lesion < 1] = Region.EDEMA
    codes[core < 1] = Region.ENHANCING_TUMOR
    codes[core < 0.62] = Region.NECROTIC_CORE
    codes[brain >= 1] = 0

    scans = {}
    for sequence, levels in _INTENSITIES.items():
        clean = ndimage.gaussian_filter(np.array(levels, np.float32)[codes], 0.8, truncate=2)
        varied = clean * (1 + 0.03 * _texture(rng, 60) + 0.025 * _texture(rng, 5))
        noisy = varied + 14 * rng.standard_normal(GRID.shape, np.float32)
        scans[sequence] = np.where(codes != 0, noisy.clip(1), 0).astype(np.int16)
    return scans, Label(np.where(codes < _FLUID, codes, 0).astype(np.uint8), GRID, tissues=True)


def _texture(rng: np.random.Generator, size_mm: int) -> Array:
    """Smooth noise of about unit variance, with features of about this size."""
    step = max(size_mm // 3, 2)
    shape = tuple(size // step + 2 for size in GRID.shape)
    coarse = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 1)
    lattice = Grid(shape, GRID.affine @ np.diag([step, step, step, 1]))
    return resample(coarse / coarse.std(), lattice, GRID, linear=True)
