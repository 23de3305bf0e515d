"""Nodes as files and back, through Slicer's own readers and writers. No file is left on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from GliomarkLib.client import GliomarkError


def read_volume(scene: Any, kind: str, content: bytes, extension: str) -> Any:
    node = scene.AddNewNodeByClass(kind)
    with _stored(node, extension) as (storage, path):
        path.write_bytes(content)
        if not storage.ReadData(node):
            scene.RemoveNode(node)
            raise GliomarkError("Slicer cannot read a volume that the server sent.")
    return node


def write(node: Any, extension: str) -> bytes:
    with _stored(node, extension) as (storage, path):
        if not storage.WriteData(node):
            raise GliomarkError(f"Slicer cannot write {node.GetName()}.")
        return path.read_bytes()


def remove(node: Any) -> None:
    """With its display nodes. It may be gone already."""
    if scene := node.GetScene():
        count = node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0
        for held in [*map(node.GetNthDisplayNode, range(count)), node] if count else [node]:
            scene.RemoveNode(held)


@contextmanager
def _stored(node: Any, extension: str) -> Iterator[tuple[Any, Path]]:
    with TemporaryDirectory(prefix="gliomark-") as folder:
        path, storage = Path(folder) / f"node{extension}", node.CreateDefaultStorageNode()
        storage.UnRegister(None)
        storage.SetFileName(str(path))
        yield storage, path
