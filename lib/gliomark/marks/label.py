"""A 3D label: three tissues, or whole tumour alone."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from gliomark.atomic import write_file
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.images import EXTENSIONS, encode_image, extension_of
from gliomark.errors import InputError
from gliomark.marks.regions import TISSUES, Region


@dataclass(frozen=True, eq=False)
class Label:
    """`codes` (X, Y, Z) uint8 holds a `Region` for each tumour voxel, and zero elsewhere."""

    codes: Array
    grid: Grid
    tissues: bool
    """Whether tissues are told apart. If not, all tumour is `Region.WHOLE_TUMOR`."""

    @property
    def voxels(self) -> Array:
        """The values that a file holds. `names` says what they mean."""
        return self.codes if self.tissues else (self.codes != 0).view(np.uint8)

    @property
    def names(self) -> dict[str, int]:
        if not self.tissues:
            return {Region.WHOLE_TUMOR.key: 1}
        undivided = [Region.WHOLE_TUMOR] if self.codes.max() == Region.WHOLE_TUMOR else []
        return {region.key: region.value for region in (*TISSUES, *undivided)}

    def volumes_ml(self) -> dict[str, float]:
        voxels = self.voxels
        return {
            name: round(int(np.count_nonzero(voxels == value)) * self.grid.voxel_ml, 3)
            for name, value in self.names.items()
        }

    def on(self, grid: Grid) -> Self:
        return type(self)(resample(self.codes, self.grid, grid), grid, self.tissues)

    def encode(self, extension: str = ".nii.gz", *, raw: bool = False) -> bytes:
        return encode_image(self.voxels, self.grid, extension, self.names, raw=raw)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a NIfTI or NRRD file, by the path's extension."""
        write_file(Path(path), self.encode(label_extension(Path(path).name)))


def label_extension(name: str) -> str:
    if extension := extension_of(name):
        return extension
    raise InputError(f"A label cannot be written as {name!r}. Use {', '.join(EXTENSIONS)}.")
