"""Debian's Orthanc with its DICOMweb plugin, as a PACS to test against."""

import io
import json
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx
import pydicom

from benchmarks.server import free_port

USER, PASSWORD = "reader", "pass word@1"


class Orthanc:
    """It keeps its files and its port when it is stopped and started again."""

    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/dicom-web"
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", auth=(USER, PASSWORD), trust_env=False, timeout=60
        )
        settings = {
            "HttpPort": port,
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "SyncStorageArea": False,
            "RemoteAccessAllowed": False,
            "DicomServerEnabled": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {USER: PASSWORD},
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
        }
        self._settings = folder / "orthanc.json"
        self._settings.write_text(json.dumps(settings))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        log = f"--logfile={self._settings.with_name('orthanc.log')}"
        self._process = subprocess.Popen(["/usr/sbin/Orthanc", log, self._settings])
        while self._process.poll() is None:
            with suppress(httpx.TransportError):
                self.http.get("/system").raise_for_status()
                return
            time.sleep(0.1)
        raise RuntimeError(f"Orthanc did not start. See {log}.")

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def add(self, contents: Iterable[bytes]) -> None:
        for content in contents:
            self.http.post("/instances", content=content).raise_for_status()

    def find(self, **tags: str) -> list[pydicom.Dataset]:
        """Through Orthanc's own interface, which gliomark does not use."""
        found = self.http.post("/tools/find", json={"Level": "Instance", "Query": tags}).json()
        files = (self.http.get(f"/instances/{key}/file").content for key in found)
        return [pydicom.dcmread(io.BytesIO(content)) for content in files]
