"""A safetensors file that holds a JSON document beside its tensors."""

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor


def encode_tensors(tensors: Mapping[str, Tensor], name: str, document: object) -> bytes:
    """The document's bytes are one more tensor, called `name`."""
    plain = {k: t.cpu().clone(memory_format=torch.contiguous_format) for k, t in tensors.items()}
    text = torch.tensor(list(json.dumps(document).encode()), dtype=torch.uint8)
    return safetensors.torch.save(plain | {name: text})


def decode_tensors(content: bytes, name: str) -> tuple[dict[str, Tensor], Any]:
    tensors = safetensors.torch.load(content)
    document = json.loads(tensors.pop(name).numpy().tobytes())
    return tensors, document
