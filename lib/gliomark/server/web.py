"""The web application: routes, guards, and errors that name their cause."""

import logging
import re
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from gliomark import __version__
from gliomark.errors import (
    ConflictError,
    InputError,
    LimitError,
    NotFoundError,
    UnavailableError,
    describe_failure,
)
from gliomark.server.app import GliomarkApp
from gliomark.server.datastore import RefusedError
from gliomark.server.guards import PAGE, Guards
from gliomark.server.routes import (
    annotator,
    auth,
    datastore,
    filters,
    infer,
    learning,
    models,
    ohif,
    scoring,
)
from gliomark.validation import describe

logger = logging.getLogger(__name__)

_STATUS: dict[type, int] = {
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    RefusedError: 403,
    UnavailableError: 502,
}


def create_web_app(app: GliomarkApp, tunnel_port: int | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if app.store.get_labeled_images():  # Otherwise the first save does this.
            app.store.standby.prepare()
        threading.Thread(target=app.scorer.recall, daemon=True).start()
        yield
        app.jobs.stop()
        app.store.standby.close()
        app.scorer.stop()

    web = FastAPI(
        title="gliomark",
        version=__version__,
        lifespan=lifespan,
        # Its documentation pages load their scripts from the internet. And a site-wide setting
        # would have it send each request's address, which names a case, to a collector.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False},
        form_limits={"max_fields": 16, "max_files": 4},
    )
    web.state.gliomark = app
    web.add_middleware(Guards, app.sessions, _proxy_host(app.conf.get("behind_proxy")), tunnel_port)
    for module in (auth, infer, datastore, learning, models, scoring, filters, annotator, ohif):
        web.include_router(module.router)
    for kind in (InputError, RequestValidationError, ModuleNotFoundError, OSError, MemoryError):
        web.add_exception_handler(kind, _explain)

    @web.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    web.mount("/page", StaticFiles(directory=PAGE))
    return web


def _proxy_host(address: str | None) -> str | None:
    """The `Host` header of a browser that is at this address."""
    if not address:
        return None
    if not (found := re.fullmatch(r"https://([^/@?#\s]+?)(:443)?/?", address.lower())):
        raise InputError(f"A proxy's address looks like https://HOST, with no path, not {address}.")
    return found[1]


async def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        status, detail = 422, describe(error.errors())
    elif isinstance(error, MemoryError):
        status, detail = 413, "The server has too little free memory for this request."
    elif isinstance(error, ModuleNotFoundError):
        status, detail = 501, describe_failure(error)
    elif isinstance(error, OSError):
        logger.error("The workspace cannot be used", exc_info=error)
        status, detail = 507, describe_failure(error)
    else:
        status, detail = _STATUS.get(type(error), 400), str(error)
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)
