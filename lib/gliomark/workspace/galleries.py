"""Every version of the candidate filters and the user's selection among them."""

import json
from pathlib import Path

import safetensors.torch

from gliomark.atomic import add_version, version_folder, versions
from gliomark.cases.sequences import Sequence
from gliomark.flim.filters import FilterBank
from gliomark.flim.gallery import Candidates, Design, Gallery

_PARTS = ("mean", "deviation", "filters")


class Galleries:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, gallery: Gallery) -> int:
        tensors = {
            f"{sequence}.{depth}.{part}": getattr(layer.bank, part).contiguous()
            for sequence, layers in gallery.layers.items()
            for depth, layer in enumerate(layers)
            for part in _PARTS
        }
        record = {
            "design": gallery.design.model_dump(),
            "cases": gallery.cases,
            "layers": {
                sequence: [
                    {"notes": c.notes, "automatic": c.automatic, "chosen": c.chosen} for c in layers
                ]
                for sequence, layers in gallery.layers.items()
            },
        }
        files = {
            "filters.safetensors": safetensors.torch.save(tensors),
            "record.json": json.dumps(record).encode(),
        }
        return add_version(self._path, files)

    def newest(self) -> tuple[int, Gallery] | None:
        """The version in force, with its number."""
        if not (numbers := versions(self._path)):
            return None
        folder = version_folder(self._path, numbers[-1])
        record = json.loads((folder / "record.json").read_bytes())
        tensors = safetensors.torch.load((folder / "filters.safetensors").read_bytes())
        layers = {
            Sequence(name): [
                Candidates(
                    FilterBank(*(tensors[f"{name}.{depth}.{part}"] for part in _PARTS)), **entry
                )
                for depth, entry in enumerate(entries)
            ]
            for name, entries in record["layers"].items()
        }
        return numbers[-1], Gallery(
            Design.model_validate(record["design"]), record["cases"], layers
        )
