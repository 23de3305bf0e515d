"""From raw volumes to skull-stripped ones on the template's grid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813
from nilearn.datasets import load_mni152_template

from gliomark.cases.case import case_of
from gliomark.cases.geometry import Array, Grid, bounding_box
from gliomark.cases.inspection import shows_skull
from gliomark.cases.normalise import head_mask
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, Source
from gliomark.errors import InputError
from gliomark.preparation.bias import without_bias
from gliomark.preparation.brain import brain_chance, cranium, view_of, whole
from gliomark.preparation.itk import sample, to_itk, voxels_of
from gliomark.preparation.registration import register

_T1_WEIGHTED = (Sequence.T1, Sequence.T1CE)
_BRAIN_ML = (500, 2300)


@dataclass(frozen=True, eq=False)
class Aligned:
    """Arrays (X, Y, Z) on `grid`, which is the template's."""

    grid: Grid
    heads: dict[Sequence, Array]
    """Registered, but otherwise as scanned."""
    scans: dict[Sequence, Array]
    """Corrected, and zero outside the brain."""
    brain: Array
    to_prepared: dict[Sequence, Array]
    warnings: list[str]


def align(
    raw: dict[Sequence, tuple[Array, Grid]], on_stage: Callable[[str], None] = lambda _: None
) -> Aligned:
    images = {sequence: _image(sequence, *scan) for sequence, scan in raw.items()}
    anchor = min(raw, key=lambda s: (s not in _T1_WEIGHTED, raw[s][1].spacing.max()))
    view, warnings = view_of(images[anchor]), []
    outline = _outline_if_stripped(anchor, raw[anchor])
    if outline is None and anchor not in _T1_WEIGHTED:
        warnings.append("With no T1 or T1ce, the brain mask is less sure. Look at check.png.")

    on_stage("finding the brain")
    chances = [
        voxels_of(sample(outline, view))
        if outline is not None
        else brain_chance(images[anchor], view)
    ]
    _check_size(anchor, chances[0] > 0.5, view)
    region = cranium(chances[0], view)
    from_anchor = {anchor: np.eye(4)}
    for sequence in [sequence for sequence in raw if sequence != anchor]:
        on_stage(f"registering {sequence.caption}")
        try:
            from_anchor[sequence] = register(images[anchor], images[sequence], region)
        except InputError as error:
            raise InputError(f"{sequence.caption} and {anchor.caption}: {error}.") from error
        if outline is None:
            chances.append(brain_chance(images[sequence], view, from_anchor[sequence]))
    # The others can add what a tumour hides on the anchor. They may be slabs, so they take nothing.
    chance = np.maximum(chances[0], np.mean(chances, axis=0))
    mask = whole(chance, view) if outline is None else outline

    on_stage("registering to the template")
    template, grid = _template()
    stripped = sample(images[anchor], view) * sample(mask, view)
    to_anchor = register(template, stripped, levels=2)
    brain = voxels_of(sample(mask, grid, to_anchor)) > 0.5

    heads, scans, to_prepared = {}, {}, {}
    box = bounding_box(brain, margin=4)
    for sequence, image in images.items():
        on_stage(f"correcting {sequence.caption}")
        to_scan = from_anchor[sequence] @ to_anchor
        to_prepared[sequence] = np.linalg.inv(to_scan)
        head = heads[sequence] = voxels_of(sample(image, grid, to_scan))
        seen = brain & (head > 0)
        if (share := seen.sum() / brain.sum()) < 0.3:
            raise InputError(f"{sequence.caption} covers only {share:.0%} of the brain.")
        if share < 0.85:
            warnings.append(f"{sequence.caption} covers only {share:.0%} of the brain.")
        scan = scans[sequence] = np.zeros_like(head)
        scan[box] = without_bias(head[box], brain[box], grid.crop(box)) * seen[box]
    return Aligned(grid, heads, scans, brain, to_prepared, warnings)


def _image(sequence: Sequence, voxels: Array, grid: Grid) -> sitk.Image:
    """With air at about zero, whatever the scale: the bias field multiplies."""
    inside = head_mask(voxels)
    if not inside.any() or not np.ptp(voxels[inside]) > 0:
        raise InputError(f"{sequence.caption} is blank: it shows no head.")
    voxels = voxels.astype(np.float32)
    floor = min(np.percentile(voxels[inside][::7], 0.1), 0)
    if floor < 0 or not np.isfinite(voxels).all() or (voxels[~inside][::7] < 0).any():
        voxels = np.where(inside, voxels - floor, 0)
    return to_itk(voxels.clip(0), grid)


def _outline_if_stripped(sequence: Sequence, scan: tuple[Array, Grid]) -> sitk.Image | None:
    """A scan that has been stripped already keeps all that it shows."""
    case = case_of(CaseFiles("", {sequence: Source(Path(sequence.caption))}), {sequence: scan})
    return None if shows_skull(case.image, case.head) else to_itk(case.head, case.working)


def _check_size(sequence: Sequence, brain: Array, grid: Grid) -> None:
    if not _BRAIN_ML[0] < (ml := brain.sum() * grid.voxel_ml) < _BRAIN_ML[1]:
        raise InputError(
            f"{sequence.caption} does not seem to show a whole head: {ml:.0f} ml of it look like "
            "brain."
        )


@cache
def _template() -> tuple[sitk.Image, Grid]:
    """ICBM 152 nonlinear symmetric 2009a at 1 mm, without its skull."""
    image = load_mni152_template(resolution=1)
    grid = Grid(image.shape, image.affine)
    return to_itk(np.asarray(image.dataobj), grid), grid
