"""A patient's sequences, checked to agree and held on one working grid."""

__lazy_modules__ = ["torch", "gliomark.cases.separable"]  # Scoring labels needs none.

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from gliomark.cases.dataset import IMAGE_FOLDERS
from gliomark.cases.geometry import Array, Grid, as_canonical, bounding_box, repeated, resample
from gliomark.cases.holes import without_holes
from gliomark.cases.images import Image, read_image
from gliomark.cases.inspection import misplaced, shows_skull
from gliomark.cases.normalise import AIR, head_mask, normalise
from gliomark.cases.separable import averaged
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles, Source, as_text, find_cases
from gliomark.cases.symmetry import asymmetry, opposite
from gliomark.errors import InputError, NotFoundError, UnpreparedError

# No head is this large or small: such a header is in other units.
_EXTENT_MM = (10, 600)
_CURE = "Run `gliomark prepare` first, or `gliomark serve --prepare`."


@dataclass(frozen=True, eq=False)
class Case:
    """One visit of one patient.

    All computing happens on `working`: about 1 mm, in RAS order and cropped to the head, so that
    the way a scan was stored cannot change a result.
    """

    id: str
    patient: str
    grids: dict[Sequence, Grid]
    """The grid of each sequence as it is stored, in the order of `Sequence`."""
    working: Grid
    image: Array
    """(X, Y, Z, 4) float16, normalised, in the order of `Sequence`. A missing one is zero."""
    head: Array
    """(X, Y, Z) bool."""

    @property
    def sequences(self) -> list[Sequence]:
        return list(self.grids)

    @property
    def present(self) -> Array:
        """(4,) bool: which channels of `image` hold a sequence."""
        return np.array([sequence in self.grids for sequence in Sequence])

    @property
    def grid(self) -> Grid:
        """The grid of results: FLAIR's, or else that of the first sequence present."""
        return self.grids[self.sequences[0]]

    @property
    def air(self) -> Array:
        """(4,): the values of `image` outside the head."""
        return np.asarray(AIR * self.present, np.float32)

    @cached_property
    def coarse(self) -> Array:
        """`image` averaged over the cells of `working.pooled(2)`."""
        return averaged(torch.from_numpy(self.image), 2).half().numpy()

    @cached_property
    def opposite(self) -> Array:
        """FLAIR's brightness in the other hemisphere, for each cell of `coarse`."""
        return opposite(self.image[..., Sequence.FLAIR.channel], self.head)

    @cached_property
    def coarse_asymmetry(self) -> Array:
        """FLAIR's excess over `opposite`, as float16. Zero without FLAIR."""
        return asymmetry(self.image[..., Sequence.FLAIR.channel], self.opposite)

    @cached_property
    def asymmetry(self) -> Array:
        """`coarse_asymmetry` for each voxel."""
        return repeated(self.coarse_asymmetry, self.head.shape)

    @cached_property
    def head_measures(self) -> list[float]:
        """The head's centre and three times its spread, in mm: enough to tell most heads apart."""
        lattice = (slice(None, None, 3),) * 3
        points = self.working.crop(lattice).to_world(np.argwhere(self.head[lattice]))
        return [round(float(value), 1) for value in (*points.mean(0), *(3 * points.std(0)))]

    def in_head(self, points: Array) -> Array:
        """Which of the positions (N, 3) lie in the head."""
        indices, inside = self.working.nearest(points)
        inside[inside] = self.head[*indices.T]
        return inside

    def voxels_at(self, points: Array) -> Array:
        """Working indices (M, 3) of those positions (N, 3) that lie in the head."""
        indices = self.working.nearest(points)[0]
        return np.asarray(indices[self.head[*indices.T]])


def load_case(path: str | PathLike[str], case_id: str | None = None) -> Case:
    """Read the one case in a folder, or the case with this id in a studies folder."""
    cases = find_cases(Path(path))
    if not cases:
        raise UnpreparedError(f"{path} holds no NIfTI or NRRD scans. If it holds DICOM: {_CURE}")
    if case_id is None and len(cases) == 1:
        (files,) = cases.values()
        # A case's own folder gives it the id that it has in the studies folder above.
        folder = Path(path).absolute()
        is_own = all(source.path.parent == folder for source in files.scans.values())
        is_own &= folder.name.lower() not in (*IMAGE_FOLDERS, "anat")
        return read_case(replace(files, id=as_text(folder.name)) if is_own else files)
    if case_id is None:
        raise InputError(f"{path} holds {len(cases)} cases, where one was expected.")
    if case_id not in cases:
        raise NotFoundError(f"{path} holds no case named {case_id}.")
    return read_case(cases[case_id])


def read_scans(files: CaseFiles, sequences: list[Sequence]) -> dict[Sequence, tuple[Array, Grid]]:
    """Sequences as they are stored, each (X, Y, Z) with its grid."""
    if files.problem:
        raise InputError(files.problem)
    sources = {sequence: files.scans[sequence] for sequence in sequences}
    paths = list(dict.fromkeys(source.path for source in sources.values()))
    images = dict(zip(paths, _in_parallel(read_image, paths), strict=True))
    return {
        sequence: (_volume(images[source.path], source), images[source.path].grid)
        for sequence, source in sources.items()
    }


def read_case(files: CaseFiles) -> Case:
    case = case_of(files, read_scans(files, files.sequences))
    if shows_skull(case.image, case.head):
        raise UnpreparedError(f"The scans of {case.id} show a skull. {_CURE}")
    if pair := misplaced(case.image):
        raise UnpreparedError(
            f"In {case.id}, {pair[0].caption} and {pair[1].caption} don't line up. {_CURE}"
        )
    return case


def case_of(files: CaseFiles, scans: dict[Sequence, tuple[Array, Grid]]) -> Case:
    grids = {sequence: grid for sequence, (_, grid) in scans.items()}
    _check_grids(files.id, grids)

    canonical = next(iter(grids.values())).canonical()
    # Of a scan that is much finer than the working grid, most voxels would never be looked at.
    used = tuple(slice(None, None, max(int(1.1 / step), 1)) for step in canonical.spacing)
    canonical = canonical.crop(used)
    arrays = {s: without_holes(as_canonical(*scan)[used]) for s, scan in scans.items()}
    heads = dict(zip(arrays, _in_parallel(head_mask, arrays.values()), strict=True))
    head = reduce(np.logical_or, heads.values())
    box = bounding_box(head, margin=1)
    cropped = canonical.crop(box)
    working = cropped.at_one_millimetre()
    same = working.has_same_voxels(cropped)
    image = torch.zeros(*working.shape, len(Sequence), dtype=torch.float16)

    def channel(sequence: Sequence) -> Array:
        if (scaled := normalise(arrays[sequence][box], heads[sequence][box])) is None:
            raise InputError(f"{files.scans[sequence].path.name} is blank: it shows no head.")
        return scaled if same else resample(scaled, cropped, working, linear=True)

    # torch stays on this thread: in a forked process, it fails on a new one.
    for sequence, scaled in zip(arrays, _in_parallel(channel, arrays), strict=True):
        image[..., sequence.channel] = torch.from_numpy(scaled)
    head = np.ascontiguousarray(resample(head[box], cropped, working))
    return Case(files.id, files.patient, grids, working, image.numpy(), head)


def _in_parallel[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Two at a time. Each further thread would hold another scan's worth of memory."""
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(work, items))


def _volume(image: Image, source: Source) -> Array:
    count = image.volumes.shape[3]
    if source.channel is None and count > 1:
        raise InputError(f"{source.path.name} holds {count} volumes, but is named as one sequence.")
    if (source.channel or 0) >= count:
        raise InputError(
            f"{source.path.name} holds {count} volumes, fewer than dataset.json names."
        )
    return image.volumes[..., source.channel or 0]


def check_extent(case_id: str, sequence: Sequence, grid: Grid) -> None:
    extent = grid.spacing * grid.shape
    if extent.min() < _EXTENT_MM[0] or extent.max() > _EXTENT_MM[1]:
        raise InputError(f"{sequence.caption} of {case_id} is {grid}, which is not a head's size.")


def _check_grids(case_id: str, grids: dict[Sequence, Grid]) -> None:
    (first, reference), *others = grids.items()
    check_extent(case_id, first, reference)
    for sequence, grid in others:
        if not grid.has_same_voxels(reference):
            raise UnpreparedError(
                f"In {case_id}, {first.caption} is {reference} but {sequence.caption} is {grid}. "
                + _CURE
            )
