"""The volumes of a label's lesions, and the diameters of their enhancing parts."""

from dataclasses import dataclass

import cc3d
import numpy as np
from scipy import ndimage

from gliomark.cases.geometry import Array, bounding_box
from gliomark.evaluation.lesions import SMALLEST_ML, lesion_zones, margin_voxels
from gliomark.evaluation.rano import Diameters, diameters
from gliomark.marks.label import Label
from gliomark.marks.regions import Region


@dataclass(frozen=True, eq=False)
class Focus:
    """One connected enhancing part of a lesion. RANO counts each as a lesion."""

    volume_ml: float
    diameters: Diameters
    """Wholly in enhancing tissue, since RANO measures no cyst or cavity."""
    outer: Diameters
    """From rim to rim, across whatever lies between."""


@dataclass(frozen=True, eq=False)
class Lesion:
    volumes_ml: dict[str, float]
    center: Array
    """The voxel of the lesion that is nearest to its centroid, in RAS."""
    foci: list[Focus]
    """The measurable first, then by the product of their diameters."""


def volumes_ml(label: Label) -> dict[str, float]:
    """Of each tissue that the label tells apart, and of the whole tumour."""
    whole = round(int(np.count_nonzero(label.codes)) * label.grid.voxel_ml, 3)
    return label.volumes_ml() | {Region.WHOLE_TUMOR.key: whole}


def measure_lesions(label: Label) -> list[Lesion]:
    """Largest first, without specks. Diameters are taken on the most nearly axial slices."""
    label = label.on(label.grid.canonical())
    if not label.codes.any():
        return []
    box = bounding_box(label.codes, margin_voxels(label.grid))
    codes, grid = label.codes[box], label.grid.crop(box)
    zones, lesions = lesion_zones(codes != 0, grid), []
    for number, part in enumerate(ndimage.find_objects(zones), 1):
        own = Label(codes[part] * (zones[part] == number), grid.crop(part), label.tissues)
        if (volumes := volumes_ml(own))[Region.WHOLE_TUMOR.key] > SMALLEST_ML:
            points = own.grid.to_world(np.argwhere(own.codes))
            center = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
            lesions.append(Lesion(volumes, center, _foci(own)))
    return sorted(lesions, key=lambda lesion: -lesion.volumes_ml[Region.WHOLE_TUMOR.key])


def _foci(lesion: Label) -> list[Focus]:
    parts = cc3d.connected_components(lesion.codes == Region.ENHANCING_TUMOR, connectivity=26)
    foci = []
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        mask = parts[box] == number
        if (volume := round(int(np.count_nonzero(mask)) * lesion.grid.voxel_ml, 3)) > SMALLEST_ML:
            grid = lesion.grid.crop(box)
            outer = diameters(mask, grid, across_gaps=True)
            foci.append(Focus(volume, diameters(mask, grid), outer))
    return sorted(foci, key=lambda f: (not f.diameters.measurable, -f.diameters.product_mm2))
