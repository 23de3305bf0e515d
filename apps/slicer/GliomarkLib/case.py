"""The nodes of one case in the scene."""

import hashlib
import json
from pathlib import PurePath
from typing import Any

from GliomarkLib import storage
from GliomarkLib.client import Client
from GliomarkLib.ellipses import Ellipses
from GliomarkLib.segments import LABEL, STROKES, Masks, Segments


class Case:
    def __init__(self, scene: Any, client: Client, case_id: str) -> None:
        self.id = case_id
        about = json.loads(client.get("/datastore/image/info", image=case_id))
        files = {name: _download(client, f"{case_id}@{name}") for name in about["sequences"]}
        self.volumes = {}
        for name, file in files.items():
            volume = self.volumes[name] = storage.read_volume(
                scene, "vtkMRMLScalarVolumeNode", *file
            )
            volume.SetName(f"{case_id} {name}")
            volume.CreateDefaultDisplayNodes()
        self.reference = self.volumes[about["sequence"]]
        self.label = Segments(f"{case_id} label", LABEL, self.reference, opacity=0.3)
        self.strokes = Segments(f"{case_id} strokes", STROKES, self.reference, opacity=1)
        self.ellipses = Ellipses(scene)
        self.editor = scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")

    def remove(self) -> None:
        nodes = [self.editor, self.label.node, self.strokes.node, *self.ellipses.curves]
        for node in (*nodes, *self.volumes.values()):
            storage.remove(node)

    def marks_digest(self) -> str:
        return digest(self.strokes.masks()) + json.dumps(self.ellipses.markups())


def digest(masks: Masks) -> str:
    return repr({name: hashlib.sha256(masks[name].data).hexdigest() for name in sorted(masks)})


def _download(client: Client, image: str) -> tuple[bytes, str]:
    name = PurePath(json.loads(client.get("/datastore/image/info", image=image))["name"].lower())
    return client.get(
        "/datastore/image", image=image
    ), ".nii.gz" if name.suffix == ".gz" else name.suffix
