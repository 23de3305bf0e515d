"""Simulate raw scans from a clean case: a scalp, head movements, other grids, bias and noise."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.dicom_files import write_series
from gliomark.cases.geometry import Array, Grid, as_canonical, bounding_box, resample
from gliomark.cases.sequences import Sequence

# Each series' description, voxel size (column, row, slice) and the RAS directions of those axes.
_AXIAL, _SAGITTAL = ((-1, 0, 0), (0, -1, 0), (0, 0, 1)), ((0, -1, 0), (0, 0, -1), (1, 0, 0))
_CORONAL = ((-1, 0, 0), (0, 0, -1), (0, -1, 0))
PROTOCOL = {
    Sequence.FLAIR: ("t2_tirm_tra_dark-fluid", (0.9, 0.9, 3), _AXIAL),
    Sequence.T1CE: ("t1_mprage_sag_KM", (1, 1, 1.2), _SAGITTAL),
    Sequence.T2: ("COR T2 FRFSE", (0.8, 0.8, 4), _CORONAL),
    Sequence.T1: ("AX T1 SE", (1.1, 1.1, 5), _AXIAL),
}
# The outer edges, in mm from the brain, of fluid, bone, marrow, bone, muscle, fat and skin,
# and their brightness as a share of the brain's median.
_LAYERS_MM = (1.5, 3.5, 5.5, 7.5, 9.5, 13.5, 15)
_LAYERS = {
    Sequence.FLAIR: (0.25, 0.1, 0.7, 0.1, 0.6, 1.7, 0.7),
    Sequence.T1CE: (0.45, 0.15, 1.0, 0.1, 0.8, 2.2, 0.9),
    Sequence.T2: (2.0, 0.1, 0.8, 0.1, 0.5, 1.9, 0.7),
    Sequence.T1: (0.3, 0.1, 1.0, 0.1, 0.75, 2.2, 0.9),
}


@dataclass(frozen=True, eq=False)
class RawScan:
    voxels: Array
    grid: Grid
    movement: Array
    """(4, 4): from the clean case's RAS millimetres to this scan's."""


def with_scalp(
    scans: dict[Sequence, tuple[Array, Grid]], *, bare: bool = False
) -> dict[Sequence, tuple[Array, Grid]]:
    """Skull-stripped scans of one grid, on a larger one, inside layers of skull and scalp."""
    arrays = {sequence: as_canonical(*scan) for sequence, scan in scans.items()}
    brain = np.any([array != 0 for array in arrays.values()], axis=0)
    box, margin = bounding_box(brain), 22
    inner = next(iter(scans.values()))[1].canonical().crop(box)
    brain = np.pad(brain[box], margin)
    grid = Grid(brain.shape, inner.affine @ from_matvec(np.eye(3), [-margin] * 3))
    # A skull bridges the fissures, and is smoother than the brain.
    cavity = ndimage.gaussian_filter(brain.astype(np.float32), 4) > 0.45
    layer = np.digitize(ndimage.distance_transform_edt(~(cavity | brain)), _LAYERS_MM)
    heads = {}
    for sequence, array in arrays.items():
        levels = np.array([*_LAYERS[sequence], 0], np.float32) * np.median(array[array != 0])
        outside = ndimage.gaussian_filter(levels.astype(np.float32)[layer], 0.6) * (not bare)
        heads[sequence] = np.where(brain, np.pad(array[box], margin), outside), grid
    return heads


def simulate_raw(
    scans: dict[Sequence, tuple[Array, Grid]], seed: int, *, scalp: bool = True
) -> dict[Sequence, RawScan]:
    """The head lies up to 10° and 20 mm off, and moves by up to 3° and 3 mm about each axis.

    Without a `scalp`, each scan is as if it had been stripped by itself.
    """
    rng = np.random.default_rng(seed)
    raw, pose = {}, _rigid(rng, 10, 20)
    for sequence, (head, grid) in with_scalp(scans, bare=not scalp).items():
        centred = from_matvec(np.eye(3), -grid.to_world(np.array(grid.shape) / 2))
        movement = pose @ _rigid(rng, 3, 3) @ centred
        _, spacing, directions = PROTOCOL[sequence]
        shape = (np.abs(directions) @ grid.shape / spacing).astype(int)
        axes = np.transpose(directions) * spacing
        plan = pose @ _rigid(rng, 5, 0) @ from_matvec(axes, -axes @ (shape / 2))
        scanned = Grid(tuple(map(int, shape)), plan)
        # A thick slice averages what lies in it.
        thickness = np.abs(directions[2]) * np.sqrt((spacing[2] ** 2 - 1) / 12)
        moved = Grid(grid.shape, movement @ grid.affine)
        blurred = ndimage.gaussian_filter(head.astype(np.float32), thickness)
        voxels = resample(blurred, moved, scanned, linear=True)
        voxels *= 500 / np.median(head[head > 0.3 * head.mean()]) * _bias(rng, scanned.shape)
        noise = 8 * rng.standard_normal((2, *scanned.shape), np.float32)
        noisy = np.hypot(voxels + noise[0], noise[1])
        if not scalp:
            noisy *= resample(head != 0, moved, scanned)
        raw[sequence] = RawScan(noisy, scanned, movement)
    return raw


def write_study(folder: Path, raw: dict[Sequence, RawScan], **tags: Any) -> None:
    """A folder for each series. Only the descriptions say which sequence each is."""
    for number, (sequence, scan) in enumerate(raw.items(), 2):
        write_series(
            folder / f"series{number}",
            scan.voxels,
            scan.grid.affine,
            PROTOCOL[sequence][0],
            SeriesNumber=number,
            **tags,
        )


def _rigid(rng: np.random.Generator, degrees: float, mm: float) -> Array:
    turn = Rotation.from_euler("xyz", rng.uniform(-degrees, degrees, 3), degrees=True)
    return np.asarray(from_matvec(turn.as_matrix(), rng.uniform(-mm, mm, 3)))


def _bias(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """A slope and a bowl, each of up to 20% along each axis."""
    lines = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij", sparse=True)
    logarithm = sum(rng.uniform(-0.2, 0.2) * x + rng.uniform(-0.2, 0.2) * x**2 for x in lines)
    return np.asarray(np.exp(logarithm), np.float32)
