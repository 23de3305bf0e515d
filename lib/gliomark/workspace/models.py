"""Every model that was trained, and which version of each is served."""

import json
from pathlib import Path
from typing import Any

from gliomark.atomic import add_version, version_folder, versions, write_file
from gliomark.errors import NotFoundError
from gliomark.networks.model import Model
from gliomark.networks.starter import STARTER, load_starter, starter_record


class Models:
    """Version 0 of `auto` is the starter, which is served until another is promoted."""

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
        if number not in self._numbers(name):
            raise NotFoundError(f"The model {name} has no version {number}.")
        write_file(self._path / name / "served.json", json.dumps({"version": number}).encode())

    def serve(self, version: str) -> None:
        """`promote` by a name such as `auto-3` or `starter`."""
        name, _, number = ("auto-0" if version == STARTER else version).rpartition("-")
        if not (name.isalpha() and number.isdecimal() and len(number) < 10):
            raise NotFoundError(f"There is no model {version[:80]!r}. Name one such as auto-3.")
        self.promote(name, int(number))

    def served_number(self, name: str) -> int | None:
        path = self._path / name / "served.json"
        if path.exists():
            return int(json.loads(path.read_bytes())["version"])
        return 0 if name == "auto" else None

    def record(self, name: str, number: int) -> dict[str, Any]:
        if number == 0:
            return starter_record()
        path = version_folder(self._path / name, number) / "record.json"
        return {"model_version": f"{name}-{number}", **json.loads(path.read_bytes())}

    def served_record(self, name: str) -> dict[str, Any] | None:
        number = self.served_number(name)
        return None if number is None else self.record(name, number)

    def history(self, name: str) -> list[dict[str, Any]]:
        """The record of each trained version, oldest first."""
        return [self.record(name, number) for number in versions(self._path / name)]

    def choices(self, name: str) -> list[dict[str, Any]]:
        """The record of each version that can be served, with whether it is."""
        served = self.served_number(name)
        return [self.record(name, n) | {"served": n == served} for n in self._numbers(name)]

    def load(self, name: str, number: int) -> Model:
        """A fresh copy, which may be trained further."""
        if number == 0:
            return load_starter()
        path = version_folder(self._path / name, number) / "model.safetensors"
        return Model.decode(path.read_bytes(), f"{name}-{number}")

    def served(self, name: str) -> Model | None:
        """The served version, kept in memory until another is promoted, by any process."""
        if (number := self.served_number(name)) is None:
            return None
        model = self._loaded.get(name)
        if model is None or model.version != (f"{name}-{number}" if number else STARTER):
            model = self._loaded[name] = self.load(name, number)
        return model

    def _numbers(self, name: str) -> list[int]:
        return [0] * (name == "auto") + versions(self._path / name)
