"""The device, and the versions of what gliomark runs on."""

import platform
from importlib.metadata import PackageNotFoundError, requires, version

import psutil
import torch
from packaging.requirements import Requirement

from gliomark import __version__
from gliomark.diagnosis.finding import Findings
from gliomark.errors import ADD_WITH, describe_missing
from gliomark.networks.device import best_device, fast_dtype

_SHOWN = ("torch", "monai", "pytorch-ignite", "numpy", "nibabel", "simpleitk", "pydicom", "fastapi")


def describe_device() -> str:
    device = best_device()
    precision = str(fast_dtype(device)).removeprefix("torch.")
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        return f"cuda ({gpu.name}, {gpu.total_memory / 1e9:.0f} GB), in {precision}"
    memory = psutil.virtual_memory().total / 1e9
    return f"cpu ({torch.get_num_threads()} threads, {memory:.0f} GB), in {precision}"


def examine_versions(findings: Findings) -> dict[str, str | None]:
    """Every declared package is checked, and the main ones are returned. None is for missing."""
    for needed in map(Requirement, requires("gliomark") or ()):
        if needed.marker and not needed.marker.evaluate():
            continue
        found = _installed(needed.name)
        if found is None or not needed.specifier.contains(found, prereleases=True):
            state = f"{found} is installed" if found else "It is not installed"
            findings.problem(needed.name, f"{state}. Run: pip install '{needed}'")
    versions = {name: _installed(name) for name in (*_SHOWN, *ADD_WITH)}
    for name in ADD_WITH:
        if versions[name] is None:
            findings.note(name, describe_missing(name))
    return {"gliomark": __version__, "python": platform.python_version(), **versions}


def _installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
