"""The web application: routes, guards, and errors that name their cause."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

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
from gliomark.server.guards import Guards
from gliomark.server.routes import (
    annotator,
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

_PAGE = Path(__file__).with_name("page")
_STATUS: dict[type, int] = {
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    RefusedError: 403,
    UnavailableError: 502,
}


def create_web_app(app: GliomarkApp) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if app.store.get_labeled_images():  # Otherwise the first save does this.
            app.store.standby.prepare()
        yield
        app.jobs.stop()
        app.store.standby.close()
        app.scorer.stop()

    # FastAPI's documentation pages load their scripts from the internet.
    web = FastAPI(
        title="gliomark", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    web.state.gliomark = app
    web.add_middleware(Guards)
    for module in (infer, datastore, learning, models, scoring, filters, annotator, ohif):
        web.include_router(module.router)
    for kind in (InputError, RequestValidationError, ModuleNotFoundError, OSError):
        web.add_exception_handler(kind, _explain)

    @web.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    web.mount("/page", StaticFiles(directory=_PAGE))
    return web


async def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        status, detail = 422, describe(error.errors())
    elif isinstance(error, ModuleNotFoundError):
        status, detail = 501, describe_failure(error)
    elif isinstance(error, OSError):
        logger.error("The workspace cannot be used", exc_info=error)
        status, detail = 507, describe_failure(error)
    else:
        status, detail = _STATUS.get(type(error), 400), str(error)
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)
