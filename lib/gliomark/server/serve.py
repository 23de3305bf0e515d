"""Run the server."""

import ctypes
import gc
import logging
import platform
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import uvicorn

from gliomark.server.app import GliomarkApp
from gliomark.server.listening import Listening, listen
from gliomark.server.warm_up import warm_up
from gliomark.server.web import create_web_app

logger = logging.getLogger(__name__)

# glibc's mallopt. With a heap for each thread, the memory that one request frees is of no use to
# the next. And memory that is handed back to the system has to be faulted in again.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 400 * 2**20}


def serve(studies: str, conf: dict[str, str], place: Listening, *, browser: bool = False) -> None:
    place.check(Path(conf["workspace"]), has_proxy=bool(conf.get("behind_proxy")))
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(option, value)
    app = GliomarkApp("", studies, conf)
    listener = listen(place.host, place.port)
    tunnel = None if place.tunnel_port is None else listen("127.0.0.1", place.tunnel_port)
    web = create_web_app(app, tunnel.getsockname()[1] if tunnel else None)
    config = partial(
        uvicorn.Config, web, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=5
    )
    if tunnel:
        # It has no TLS, since SSH encrypts, and the plugin would refuse our certificate's name.
        plain = uvicorn.Server(config(lifespan="off"))
        threading.Thread(target=plain.run, args=([tunnel],), daemon=True).start()
        logger.info("The stock Slicer plugin's tunnel ends at %s:%d.", *tunnel.getsockname())

    cases, ready = app.store.catalogue.cases, app.store.catalogue.ready
    for problem in [files.problem for files in ready.values() if files.problem][:10]:
        logger.warning(problem)
    host = f"[{place.host}]" if ":" in place.host else place.host
    address = f"{'https' if place.certificate else 'http'}://{host}:{listener.getsockname()[1]}"
    logger.info(
        "Serving %d cases at %s. Work is saved in %s", len(cases), address, conf["workspace"]
    )
    ThreadPoolExecutor(1).submit(warm_up, app.store.workspace)
    if browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    gc.freeze()  # Or each full collection would stop all requests to walk torch's modules.
    uvicorn.Server(config(ssl_certfile=place.certificate, ssl_keyfile=place.key)).run([listener])
