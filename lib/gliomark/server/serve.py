"""Run the server."""

import gc
import logging
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import uvicorn

from gliomark.memory import SERVER_BYTES, reuse_freed_memory
from gliomark.server.app import GliomarkApp
from gliomark.server.listening import Listening, listen
from gliomark.server.turns import in_turn
from gliomark.server.warm_up import warm_up
from gliomark.server.web import create_web_app

logger = logging.getLogger(__name__)


def serve(studies: str, conf: dict[str, str], place: Listening, *, browser: bool = False) -> None:
    place.check(Path(conf["workspace"]), has_proxy=bool(conf.get("behind_proxy")))
    reuse_freed_memory(SERVER_BYTES)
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
    ThreadPoolExecutor(1).submit(in_turn, partial(warm_up, app.store.workspace))
    if browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    gc.freeze()  # Or each full collection would stop all requests to walk torch's modules.
    uvicorn.Server(config(ssl_certfile=place.certificate, ssl_keyfile=place.key)).run([listener])
