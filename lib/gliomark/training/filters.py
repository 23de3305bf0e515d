"""MS-FLIM's step with the user in it: estimate candidates, look at them, and select."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from gliomark.cases.case import Case
from gliomark.cases.geometry import Grid
from gliomark.cases.images import encode_image
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles
from gliomark.errors import ConflictError, InputError, NotFoundError
from gliomark.flim.activations import Activations
from gliomark.flim.gallery import Design, Gallery, Marked
from gliomark.training.plan import annotated_by_role
from gliomark.training.recipe import Cohort
from gliomark.training.sunet import DESIGNS, marked_images, scribbled
from gliomark.validation import validated
from gliomark.workspace.workspace import Workspace


class Filters:
    """A workspace's candidate filters. An id such as `flair-1-17` is sequence, layer and number."""

    def __init__(self, cases: dict[str, CaseFiles], workspace: Workspace) -> None:
        self._cases, self._workspace = cases, workspace

    def estimate(self, runs: Any = None, preset: str = "default") -> None:
        """Make new candidates from the saved scribbles, with the automatic selection."""
        if preset not in DESIGNS:
            raise InputError(f"There is no preset {preset!r}. Use {', '.join(DESIGNS)}.")
        design = validated(
            Design, DESIGNS[preset].model_dump() | ({} if runs is None else {"runs": runs})
        )
        self._workspace.galleries.add(Gallery.estimate(self._marked(), design))

    def listing(self, sequence: Sequence | None = None, layer: int = 1) -> dict[str, Any]:
        version, gallery = self._newest()
        filters = [
            {
                "id": f"{name}-{layer}-{number}",
                "selected": number in candidates.selected,
                "chosen_by": "user" if candidates.chosen else "automatic",
                **note,
            }
            for name in ([sequence] if sequence else gallery.layers)
            for candidates in [gallery.candidates(name, layer)]
            for number, note in enumerate(candidates.notes)
        ]
        return {
            "version": version,
            "cases": gallery.cases,
            "runs": gallery.design.runs,
            "filters": filters,
        }

    def select(
        self, ids: Iterable[str], automatic: Iterable[str] = (), version: int | None = None
    ) -> None:
        """Use these filters in their layers, and the automatic ones in layers such as `flair-1`.

        `version` is that of the listing that the ids were taken from.
        """
        newest, gallery = self._newest()
        if version not in (None, newest):
            raise ConflictError(
                f"The filters have changed since version {version}. List them again."
            )
        wanted: dict[tuple[Sequence, int], list[int]] = {
            _parse(gallery, f"{name}-0")[:2]: [] for name in automatic
        }
        for sequence, layer, number in (_parse(gallery, name) for name in ids):
            wanted.setdefault((sequence, layer), []).append(number)
        if not wanted:
            raise InputError("No filter is named.")
        if len({sequence for sequence, _ in wanted}) < len(wanted):
            raise InputError(
                "Select in one layer of a sequence at a time: the deeper ones then change."
            )
        images = self._marked(gallery.cases)
        for (sequence, layer), numbers in wanted.items():
            gallery = gallery.choose(sequence, layer, numbers or None, images)
        self._workspace.galleries.add(gallery)

    def volume(self, name: str, case: Case, grid: Grid, extension: str = ".nii.gz") -> bytes:
        gallery = self._newest()[1]
        sequence, layer, number = _parse(gallery, name)
        return encode_image(
            Activations(gallery, sequence, layer, case).volume(number, grid), grid, extension
        )

    def picture(self, name: str, case: Case) -> bytes:
        gallery = self._newest()[1]
        sequence, layer, number = _parse(gallery, name)
        return Activations(gallery, sequence, layer, case).picture(number, self._height(case))

    def contact_sheet(self, case: Case, layer: int = 1) -> Image.Image:
        """Every candidate of a layer, one sequence below the other."""
        gallery, parts = self._newest()[1], []
        for sequence in gallery.layers:
            count = len(gallery.candidates(sequence, layer).notes)
            captions = {number: f"{sequence}-{layer}-{number}" for number in range(count)}
            parts.append(
                Activations(gallery, sequence, layer, case).contact_sheet(
                    captions, self._height(case)
                )
            )
        sheet = Image.new("RGB", (max(p.width for p in parts), sum(p.height for p in parts)))
        for number, part in enumerate(parts):
            sheet.paste(part, (0, sum(above.height for above in parts[:number])))
        return sheet

    def _height(self, case: Case) -> int:
        """The axial slice with the most tumour strokes, or else the middle one."""
        heights = case.voxels_at(self._workspace.marks(case).scribbles.tumour.points)[:, 2]
        return int(np.bincount(heights).argmax()) if len(heights) else case.working.shape[2] // 2

    def _marked(self, names: list[str] | None = None) -> list[Marked]:
        cases = annotated_by_role(self._cases, self._workspace)["train"]
        chosen = {name: files for name, files in cases.items() if names is None or name in names}
        cohort = Cohort(chosen, self._workspace, np.random.default_rng(0))
        return marked_images(scribbled(cohort))

    def _newest(self) -> tuple[int, Gallery]:
        if newest := self._workspace.galleries.newest():
            return newest
        raise NotFoundError(
            "There are no candidate filters yet. Save some scribbles and estimate them."
        )


def _parse(gallery: Gallery, name: str) -> tuple[Sequence, int, int]:
    match = re.fullmatch(r"(\w+)-(\d)-(\d{1,6})", name)
    if match and match[1] in Sequence:
        sequence, layer, number = Sequence(match[1]), int(match[2]), int(match[3])
        if number < len(gallery.candidates(sequence, layer).notes):
            return sequence, layer, number
    raise NotFoundError(f"There is no filter {name[:80]!r}. Ids look like flair-1-17.")
