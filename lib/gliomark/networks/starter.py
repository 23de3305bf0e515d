"""The model that ships with the package. `python -m gliomark.training.starter` makes it."""

import json
from importlib.resources import files
from typing import Any

from gliomark.networks.model import Model

STARTER = "starter"
_FOLDER = files("gliomark") / STARTER


def load_starter() -> Model:
    """A fresh copy, which may be trained further."""
    return Model.decode((_FOLDER / "model.safetensors").read_bytes(), STARTER)


def starter_record() -> dict[str, Any]:
    return {**json.loads((_FOLDER / "record.json").read_bytes()), "model_version": STARTER}
