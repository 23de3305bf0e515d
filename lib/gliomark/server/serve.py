"""Listen on this machine."""

import ctypes
import gc
import logging
import platform
import socket
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from gliomark.errors import InputError
from gliomark.server.app import GliomarkApp
from gliomark.server.guards import is_loopback
from gliomark.server.warm_up import warm_up
from gliomark.server.web import create_web_app

logger = logging.getLogger(__name__)

# glibc's mallopt. With a heap for each thread, the memory that one request frees is of no use to
# the next. And memory that is handed back to the system has to be faulted in again.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 400 * 2**20}


def serve(
    studies: str, conf: dict[str, str], host: str, port: int, *, browser: bool = False
) -> None:
    if not is_loopback(host):
        raise InputError(
            f"gliomark has no sign-in, so it will not listen on {host}. To reach it from another "
            f"machine, use a tunnel: ssh -L {port}:127.0.0.1:{port} SERVER"
        )
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(option, value)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    app = GliomarkApp("", studies, conf)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Try --port.") from error
    # Accepted connections inherit this. Without it, small replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    cases, ready = app.store.catalogue.cases, app.store.catalogue.ready
    for problem in [files.problem for files in ready.values() if files.problem][:10]:
        logger.warning(problem)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    logger.info(
        "Serving %d cases at %s. Work is saved in %s", len(cases), address, conf["workspace"]
    )
    ThreadPoolExecutor(1).submit(warm_up, app.store.workspace)
    if browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    config = uvicorn.Config(
        create_web_app(app), log_level="warning", proxy_headers=False, timeout_graceful_shutdown=5
    )
    gc.freeze()  # Or each full collection would stop all requests to walk torch's modules.
    uvicorn.Server(config).run([listener])
