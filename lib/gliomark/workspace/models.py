"""Every model that was trained, and which version of each is served."""

import json
from pathlib import Path
from typing import Any

from gliomark.atomic import add_version, version_folder, versions, write_file
from gliomark.errors import NotFoundError
from gliomark.networks.model import Model


class Models:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: dict[str, Model] = {}

    def add(self, name: str, model: Model, record: dict[str, Any]) -> int:
        """Keep a model as the next version of `name`, without serving it."""
        text = json.dumps({**record, "tissues": model.tissues}, indent=1)
        files = {"model.safetensors": model.encode(), "record.json": text.encode()}
        return add_version(self._path / name, files)

    def promote(self, name: str, number: int) -> None:
        """Serve this version from the next request on."""
        if number not in versions(self._path / name):
            raise NotFoundError(f"The model {name} has no version {number}.")
        write_file(self._path / name / "served.json", json.dumps({"version": number}).encode())

    def served_number(self, name: str) -> int | None:
        path = self._path / name / "served.json"
        return int(json.loads(path.read_bytes())["version"]) if path.exists() else None

    def record(self, name: str, number: int) -> dict[str, Any]:
        path = version_folder(self._path / name, number) / "record.json"
        return {"model_version": f"{name}-{number}", **json.loads(path.read_bytes())}

    def served_record(self, name: str) -> dict[str, Any] | None:
        number = self.served_number(name)
        return None if number is None else self.record(name, number)

    def history(self, name: str) -> list[dict[str, Any]]:
        return [self.record(name, number) for number in versions(self._path / name)]

    def load(self, name: str, number: int) -> Model:
        """A fresh copy, which may be trained further."""
        path = version_folder(self._path / name, number) / "model.safetensors"
        return Model.decode(path.read_bytes(), f"{name}-{number}")

    def served(self, name: str) -> Model | None:
        """The served version, kept in memory until another is promoted, by any process."""
        if (number := self.served_number(name)) is None:
            return None
        model = self._loaded.get(name)
        if model is None or model.version != f"{name}-{number}":
            model = self._loaded[name] = self.load(name, number)
        return model
