"""`gliomark serve` and `gliomark demo`."""

import logging
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gliomark.errors import require
lazy from gliomark.demo.cohort import write_demo
lazy from gliomark.server.listening import Listening
lazy from gliomark.server.serve import serve

logger = logging.getLogger(__name__)


def run(
    studies: str,
    workspace: Path,
    host: str,
    port: int,
    transfer_from: Path | None = None,
    retrain_every: int = 0,
    choose: Sequence[str] = (),
    *,
    prepare: bool = False,
    cache_gb: float = 10,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    behind_proxy: str = "",
    tunnel_port: int | None = None,
    browser: bool = False,
) -> None:
    require("monailabel")
    conf = {"workspace": str(workspace), "transfer_from": str(transfer_from or "")}
    conf |= {"retrain_every": str(retrain_every), "cache_gb": str(cache_gb)}
    conf |= {"prepare": "always" if prepare else "dicom", "choose": "\n".join(choose)}
    conf["behind_proxy"] = behind_proxy
    serve(studies, conf, Listening(host, port, tls_cert, tls_key, tunnel_port), browser=browser)


def demo(port: int, *, browser: bool) -> None:
    require("monailabel")
    # Ending by an exception, as Ctrl-C does, lets the folder be removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="gliomark-demo-") as name:
        folder = Path(name)
        write_demo(folder)
        logger.info(
            "Generated cases, with simulated marks and labels, are in %s until the demo ends.",
            folder,
        )
        run(str(folder / "studies"), folder / "workspace", "127.0.0.1", port, browser=browser)
