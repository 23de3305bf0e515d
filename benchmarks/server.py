"""A gliomark server process, and the requests that benchmarks and tests make of it."""

import json
import re
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

type File = Path | tuple[str, bytes]


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]
    http: httpx.Client
    log: Path

    def sign_in(self, name: str, password: str) -> None:
        reply = self.http.post("/auth/token", data={"username": name, "password": password})
        token = reply.raise_for_status().json()["access_token"]
        self.http.cookies.clear()
        self.http.headers["Authorization"] = f"Bearer {token}"

    def infer(
        self, model: str, case: str, label: File | None = None, output: str = "image", **params: Any
    ) -> httpx.Response:
        query = {"image": case, "output": output}
        return self.http.post(f"/infer/{model}", params=query, **_form(label, params))

    def save(self, case: str, tag: str, label: File, **params: Any) -> httpx.Response:
        return self.http.put(
            "/datastore/label", params={"image": case, "tag": tag}, **_form(label, params)
        )

    def train(self, model: str = "auto", **options: Any) -> dict[str, Any]:
        """Train to the end, and return the last status."""
        self.http.post(f"/train/{model}", json=options).raise_for_status()
        return self.wait_for_training()

    def first_step(self, model: str = "auto", **options: Any) -> float:
        """Start training, and return the seconds until it reports a step."""
        began = time.perf_counter()
        status = self.http.post(f"/train/{model}", json=options).raise_for_status().json()
        while not status.get("progress", {}).get("steps"):
            if "end_ts" in status:
                raise RuntimeError(status["details"][-1])
            time.sleep(0.03)
            status = self.http.get("/train/").json()
        return time.perf_counter() - began

    def wait_for_training(self) -> dict[str, Any]:
        while (status := self.http.get("/train/").json())["status"] in ("SUBMITTED", "RUNNING"):
            time.sleep(0.3)
        return dict(status)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _form(label: File | None, params: dict[str, Any]) -> dict[str, Any]:
    file = (label.name, label.read_bytes()) if isinstance(label, Path) else label
    return {"data": {"params": json.dumps(params)}, "files": {"label": file} if file else None}


@contextmanager
def running(
    *arguments: str | Path,
    trust: Path | None = None,
    python: str | Path = sys.executable,
    **options: Any,
) -> Iterator[Server]:
    """Run `gliomark ARGUMENTS` on a free port.

    `trust` is its certificate, if it has one. The `options` are Popen's.
    """
    command = [python, "-m", "gliomark", *map(str, arguments), "--port", "0"]
    with (
        tempfile.NamedTemporaryFile("r") as log,
        subprocess.Popen(command, stderr=log, **options) as process,
    ):
        try:
            while not (found := re.search(r"https?://[\d.]+:\d+", Path(log.name).read_text())):
                if process.poll() is not None:
                    raise RuntimeError("The server did not start.")
                time.sleep(0.1)
            verify = ssl.create_default_context(cafile=trust)
            with httpx.Client(
                base_url=found[0], timeout=120, verify=verify, trust_env=False
            ) as http:
                yield Server(found[0], process, http, Path(log.name))
        finally:
            process.terminate()
            sys.stderr.write(Path(log.name).read_text())
