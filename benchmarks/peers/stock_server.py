"""Stock MONAI Label in an environment of its own, and the cases as it wants them."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import nibabel as nib
import numpy as np
import psutil

from benchmarks import data
from benchmarks.server import Server, free_port
from gliomark.cases.geometry import Array
from gliomark.cases.images import read_image

_HERE = Path(__file__).parent
_ENVIRONMENT = Path(sys.prefix, "peers")


def install() -> None:
    """Into `.venv/peers`, on `PEER_PYTHON`: its graph cut needs NumPy 1, and so an older Python."""
    if (_ENVIRONMENT / "installed").exists():
        return
    python = os.environ.get("PEER_PYTHON", "/usr/bin/python3")
    subprocess.run([python, "-m", "venv", "--clear", "--without-pip", _ENVIRONMENT], check=True)
    pip = [sys.executable, "-m", "pip", "--python", str(_ENVIRONMENT), "install", "--quiet"]
    subprocess.run([*pip, "--requirement", str(_HERE / "requirements.txt")], check=True)
    subprocess.run([*pip, "--no-deps", "monailabel==0.8.5"], check=True)
    (_ENVIRONMENT / "installed").touch()


def flair_studies(folder: Path, cases: Iterable[str]) -> Path:
    """FLAIR, scaled to fill the CT window that the graph cut applies."""
    folder.mkdir()
    for case in cases:
        scan = _scan(case, "flair").astype(np.float32)
        scaled = 500 * scan / np.percentile(scan[scan > 0], 99.5) - 300
        _save(folder, case, scaled.astype(np.int16))
    return folder


def stacked_studies(folder: Path, labelled: list[str], others: list[str]) -> Path:
    (folder / "labels" / "final").mkdir(parents=True)
    for case in labelled + others:
        _save(folder, case, np.stack([_scan(case, s) for s in ("t1ce", "t1", "t2", "flair")], 3))
    for case in labelled:
        shutil.copy(data.reference(case), folder / "labels" / "final" / f"{case}.nii.gz")
    return folder


def _scan(case: str, sequence: str) -> Array:
    return read_image(data.DATA / "brats" / case / f"{case}_{sequence}.nii.gz").volumes[..., 0]


def _save(folder: Path, case: str, voxels: Array) -> None:
    image = nib.Nifti1Image(voxels, read_image(data.reference(case)).grid.affine)
    image.to_filename(folder / f"{case}.nii.gz")


@contextmanager
def running_stock(studies: Path, folder: Path) -> Iterator[Server]:
    """It writes its log, models and caches into `folder`."""
    app = shutil.copytree(_HERE / "stock", folder / "app", dirs_exist_ok=True)
    port = free_port()
    command = [_ENVIRONMENT / "bin" / "python", "-m", "monailabel.main", "start_server"]
    command += ["--app", app, "--studies", studies, "--conf", "folder", folder]
    command += ["--host", "127.0.0.1", "--port", port]
    settings = {"MONAI_LABEL_TRACKING_ENABLED": "false", "HOME": str(folder), "PYTHONPATH": ""}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=os.environ | settings
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=900, trust_env=False) as http,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    http.get("/info/").raise_for_status()
                    break
                time.sleep(0.3)
            else:
                raise RuntimeError(f"It did not start:\n{(folder / 'log').read_text()[-2000:]}")
            yield Server(str(http.base_url), process, http, folder / "log")
        finally:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
