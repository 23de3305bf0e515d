"""A segmentation node's named segments, as arrays on a scan's grid."""

from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from GliomarkLib import storage
from GliomarkLib.client import GliomarkError

Masks = dict[str, NDArray[np.bool_]]
"""Flat, in VTK's order, for the segments that hold any voxel."""

# By the name that the server knows: the name that people see, and the colour.
TISSUES = {
    "necrotic_core": ("Necrotic or non-enhancing core", (1.0, 0.36, 0.36)),
    "edema": ("Edema", (0.24, 0.86, 0.52)),
    "enhancing_tumor": ("Enhancing tumour", (1.0, 0.82, 0.25)),
}
LABEL = TISSUES | {"whole_tumor": ("Whole tumour", (0.91, 0.47, 0.98))}
STROKES = {
    f"{name}_scribbles": (f"{caption} strokes", colour)
    for name, (caption, colour) in (
        TISSUES
        | {"background": ("Background", (0.44, 0.55, 1.0)), "foreground": LABEL["whole_tumor"]}
    ).items()
}

_LOGIC = slicer.vtkSlicerSegmentationsModuleLogic
_MAP = "vtkMRMLLabelMapVolumeNode"


class Segments:
    """A segment's id is its name to the server, so renaming and reordering change nothing."""

    def __init__(self, title: str, kinds: dict[str, Any], reference: Any, opacity: float) -> None:
        self.names, self._kinds, self._reference = list(kinds), kinds, reference
        self.node = reference.GetScene().AddNewNodeByClass("vtkMRMLSegmentationNode", title)
        self.node.CreateDefaultDisplayNodes()
        self.node.GetDisplayNode().SetOpacity2DFill(opacity)
        self.node.SetReferenceImageGeometryParameterFromVolumeNode(reference)
        self._add_missing()

    def masks(self) -> Masks:
        segmentation, masks = self.node.GetSegmentation(), {}
        for name in segmentation.GetSegmentIDs():
            volume = self.node.GetScene().AddNewNodeByClass(_MAP)
            _LOGIC.ExportSegmentsToLabelmapNode(
                self.node, _strings([name]), volume, self._reference
            )
            mask = _voxels(volume) != 0
            storage.remove(volume)
            if mask.any() and name not in self._kinds:
                caption = segmentation.GetSegment(name).GetName()
                raise GliomarkError(f"gliomark has no segment like {caption!r}. Remove it.")
            if mask.any():
                masks[name] = mask
        return masks

    def load(self, content: bytes, values: dict[str, int]) -> None:
        """Replace every segment, from a `.nii.gz` file in which these names have these values."""
        volume = storage.read_volume(self.node.GetScene(), _MAP, content, ".nii.gz")
        voxels = _voxels(volume)
        places = np.zeros(max(values.values()) + 1, np.uint8)
        places[list(values.values())] = [self.names.index(name) + 1 for name in values]
        voxels[:] = places[voxels]
        volume.GetImageData().Modified()
        self._add_missing()
        for name in self.names:
            _LOGIC.ClearSegment(self.node, name)
        if voxels.any():
            _LOGIC.ImportLabelmapToSegmentationNode(volume, self.node, _strings(self.names))
        storage.remove(volume)

    def _add_missing(self) -> None:
        segmentation = self.node.GetSegmentation()
        for name, (caption, colour) in self._kinds.items():
            if not segmentation.GetSegment(name):
                segmentation.AddEmptySegment(name, caption, colour)


def encode(masks: Masks, reference: Any) -> tuple[bytes, list[dict[str, object]]]:
    """One label map, in which strokes hide the label, and the names of its values."""
    voxels = np.zeros(reference.GetImageData().GetNumberOfPoints(), np.uint8)
    names = sorted(masks, key=lambda name: (name in STROKES, name != "whole_tumor"))
    for value, name in enumerate(names, 1):
        voxels[masks[name]] = value
    image = vtk.vtkImageData()
    image.SetDimensions(reference.GetImageData().GetDimensions())
    image.GetPointData().SetScalars(numpy_to_vtk(voxels))
    volume = reference.GetScene().AddNewNodeByClass(_MAP)
    volume.CopyOrientation(reference)
    volume.SetAndObserveImageData(image)
    content = storage.write(volume, ".nrrd")
    storage.remove(volume)
    return content, [{"name": name, "id": value} for value, name in enumerate(names, 1)]


def _voxels(volume: Any) -> NDArray[Any]:
    return np.asarray(vtk_to_numpy(volume.GetImageData().GetPointData().GetScalars()))


def _strings(values: list[str]) -> Any:
    strings = vtk.vtkStringArray()
    for value in values:
        strings.InsertNextValue(value)
    return strings
