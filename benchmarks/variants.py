"""Real cases, altered to stand for scans that we lack. All of them are simulated."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks import data
from gliomark import Case, Label, load_case
from gliomark.atomic import write_file
from gliomark.cases.geometry import Array, Grid
from gliomark.cases.images import encode_image, read_image
from gliomark.cases.separable import smooth
from gliomark.cases.sequences import Sequence
from gliomark.marks.simulate import main_lesion
from gliomark.segmentation.masks import dilate

type Change = Callable[[Array, Grid, Sequence], tuple[Array, Grid] | None]


def rescanned(name: str, change: Change, studies: Path) -> Case:
    """The case as it is read from changed files. None leaves a sequence out."""
    for sequence in Sequence:
        image = read_image(data.DATA / "brats" / name / f"{name}_{sequence}.nii.gz")
        if changed := change(image.volumes[..., 0], image.grid, sequence):
            write_file(studies / name / f"{sequence}.nii", encode_image(*changed, ".nii"))
    return load_case(studies / name)


def two_sequences(scan: Array, grid: Grid, sequence: Sequence) -> tuple[Array, Grid] | None:
    return (scan, grid) if sequence in (Sequence.FLAIR, Sequence.T1CE) else None


def thick_slices(scan: Array, grid: Grid, _: Sequence) -> tuple[Array, Grid]:
    """5 mm thick: each is the mean of five, and is skull-stripped as its middle one was."""
    slabs = scan.reshape(*scan.shape[:2], -1, 5).astype(np.float32)
    means = slabs.sum(axis=3) / np.maximum((slabs > 0).sum(axis=3), 1)
    return means * (slabs[..., 2] > 0), grid.crop(np.s_[:, :, 2::5])


def new_scanner(scan: Array, grid: Grid, sequence: Sequence) -> tuple[Array, Grid]:
    """Its coil is bright at the rim and on one side, and its FLAIR flattens what is bright."""
    head = scan > 0
    relative = scan.astype(np.float32) / np.median(scan[head])
    if sequence is Sequence.FLAIR:
        relative = np.where(relative > 1, relative**0.6, relative)
    x, y, z = (np.linspace(-1, 1, size, dtype=np.float32) for size in scan.shape)
    coil = np.exp((0.25 * x + 0.5 * x**2)[:, None, None] + 0.4 * y[:, None] ** 2 + 0.15 * z)
    noise = np.random.default_rng(0).standard_normal(scan.shape, np.float32)
    return ((relative * coil + 0.06 * noise).clip(0.01) * head * 500).astype(np.int16), grid


def healed(case: Case, label: Label) -> Case:
    """The tumour is replaced by healthy tissue from the other side, or from front or back."""
    covered = dilate(label.on(case.working).codes != 0, 8)
    image, left = case.image.astype(np.float32), covered & case.head
    filling = image.copy()
    for axes in ((0,), (1,), (0, 1)):
        usable = left & ~np.flip(covered, axes) & np.flip(case.head, axes)
        filling[usable] = np.flip(image, axes)[usable]
        left &= ~usable
    filling[left] = 0
    weight = smooth(covered.astype(np.float32), 2)[..., None]
    return replace(case, image=(image + weight * (filling - image)).astype(np.float16))


def shrunk(case: Case, label: Label, volume_ml: float) -> tuple[Case, Label]:
    """The main lesion, made smaller about its centre, in the healed head."""
    label = label.on(case.working)
    lesion = main_lesion(label)
    center = np.argwhere(lesion).mean(axis=0)
    factor = np.cbrt(lesion.sum() * case.working.voxel_ml / volume_ml)

    def smaller(array: Array, order: int) -> Array:
        offset = center * (1 - factor)
        return np.asarray(ndimage.affine_transform(array, [factor] * 3, offset, order=order))

    codes = smaller(label.codes * lesion, 0) * case.head
    weight = smooth(dilate(codes != 0, 2).astype(np.float32), 1) * smaller(case.head, 0) * case.head
    image = healed(case, label).image
    for channel in range(len(Sequence)):
        lesion_scan = smaller(case.image[..., channel].astype(np.float32), 1)
        image[..., channel] += weight * (lesion_scan - image[..., channel])
    return replace(case, image=image), replace(label, codes=codes)
