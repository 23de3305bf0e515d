"""The `dataset.json` of nnU-Net and the Medical Segmentation Decathlon."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from gliomark.cases.images import Segment, read_file
from gliomark.cases.sequences import Sequence, split_sequence
from gliomark.documents import decode_json
from gliomark.errors import InputError

IMAGE_FOLDERS = ("imagestr", "imagests")
LABEL_FOLDERS = ("labelstr", "labelsts")


@dataclass(frozen=True)
class Dataset:
    """The sequence in each channel that holds one of ours, and the names of label values."""

    channels: dict[int, Sequence]
    segments: tuple[Segment, ...]


def description_paths(folder: Path) -> list[Path]:
    """A folder's description lies in it, or beside it if it is `imagesTr` or the like."""
    nested = folder.name.lower() in IMAGE_FOLDERS + LABEL_FOLDERS
    return [folder / "dataset.json", folder.parent / "dataset.json"][: 1 + nested]


def dataset_of(folder: Path) -> Dataset | None:
    for path in description_paths(folder):
        if path.is_file():
            description = decode_json(read_file(path), path.name)
            try:
                return _parse(description)
            except (ValueError, TypeError, AttributeError, OverflowError) as error:
                raise InputError(
                    'dataset.json cannot be read. Its "channel_names" must give a name for each '
                    f'number, and its "labels" must pair names with whole numbers ({error}).'
                ) from error
    return None


def _parse(description: dict[str, Any]) -> Dataset:
    names = description.get("channel_names") or description.get("modality") or {}
    channels = {
        int(n): found[1]
        for n, name in names.items()
        if (found := split_sequence(normalize("NFKC", name).strip(" .")))
    }
    values = {}
    for key, entry in description.get("labels", {}).items():
        name, held = (entry, key) if key.isdigit() else (key, entry)
        values[name] = {int(value) for value in (held if isinstance(held, list) else [held])}
    # nnU-Net may list nested regions. A value then goes by the smallest region that holds it,
    # and what whole tumour has beyond a core is edema.
    nested = any(len(held) > 1 for held in values.values())
    named: dict[int, str] = {}
    for name, held in sorted(values.items(), key=lambda item: -len(item[1])):
        named |= dict.fromkeys(held - {0}, "edema" if nested and "whole" in name.lower() else name)
    return Dataset(channels, tuple(Segment(name, value) for value, name in named.items()))
