"""A trained network with what is known about it, and its file."""

import pkgutil
from dataclasses import dataclass
from typing import Self

import safetensors
import torch

from gliomark.errors import InputError
from gliomark.networks.base import Network
from gliomark.networks.device import best_device
from gliomark.networks.tensor_files import decode_tensors, encode_tensors

# A file names one of these keys and never a class, so loading it cannot run code.
_ARCHITECTURES = {
    "Promptable": "gliomark.networks.promptable",
    "UNet": "gliomark.networks.unet",
    "MultiStream": "gliomark.networks.multistream",
    "SUNet": "gliomark.networks.sunet",
    "DirectSUNet": "gliomark.networks.sunet",
}
_DESCRIPTION = "description.json"


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    tissues: bool
    """Whether it has learned to tell the tissues apart."""
    version: str | None = None
    """Such as `auto-3`, once it is in a workspace."""

    def encode(self) -> bytes:
        """A safetensors file that describes itself."""
        description = {
            "architecture": type(self.network).__name__,
            "settings": self.network.settings,
            "tissues": self.tissues,
        }
        return encode_tensors(_own_state(self.network), _DESCRIPTION, description)

    @classmethod
    def decode(cls, content: bytes, version: str) -> Self:
        try:
            tensors, description = decode_tensors(content, _DESCRIPTION)
            name = description["architecture"]
            network = pkgutil.resolve_name(f"{_ARCHITECTURES[name]}:{name}")(
                **description["settings"]
            )
            for key, tensor in _own_state(network).items():
                tensor.copy_(tensors[key])
        except (
            safetensors.SafetensorError,
            KeyError,
            ValueError,
            TypeError,
            RuntimeError,
        ) as error:
            raise InputError(f"The model {version} is damaged or too new ({error!r}).") from error
        return cls(network.to(best_device()).eval(), description["tissues"], version)


def _own_state(network: Network) -> dict[str, torch.Tensor]:
    """Each tensor once: MONAI's DynUNet lists its blocks under two names."""
    return {name: t.detach() for name, t in (*network.named_parameters(), *network.named_buffers())}
