"""What several routes take in or give back."""

from pathlib import PureWindowsPath
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Form, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool

from gliomark.documents import check_length
from gliomark.server.app import GliomarkApp
from gliomark.server.datastore import RefusedError
from gliomark.server.parameters import Upload, parse_json


async def _app(request: Request) -> GliomarkApp:
    app: GliomarkApp = request.app.state.gliomark
    return app


async def _json_body(request: Request) -> dict[str, Any]:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        check_length(len(content), "The request")
    return await run_in_threadpool(parse_json, bytes(content), "The request")


def _form_params(params: Annotated[str, Form()] = "{}") -> dict[str, Any]:
    return parse_json(params.encode(errors="replace"), "params")


async def _signed_in(request: Request) -> str | None:
    return request.state.account.name if request.state.account else None


async def _user(signed_in: SignedIn, client_id: Annotated[str, Query(max_length=200)] = "") -> str:
    return signed_in or client_id


async def _check_administrator(request: Request) -> None:
    if (account := request.state.account) and account.role != "administrator":
        raise RefusedError(f"Only an administrator may do this, and {account.name} is not one.")


App = Annotated[GliomarkApp, Depends(_app)]
JsonBody = Annotated[dict[str, Any], Depends(_json_body)]
FormParams = Annotated[dict[str, Any], Depends(_form_params)]
SignedIn = Annotated[str | None, Depends(_signed_in)]
User = Annotated[str, Depends(_user)]
ADMINISTRATORS = [Depends(_check_administrator)]
"""The `dependencies` of a route that changes the model for everyone."""


def uploaded(file: UploadFile) -> Upload:
    """The stock client sends a whole path as the name. It is only used in messages."""
    return Upload(PureWindowsPath(file.filename or "The file").name[:200], file.file.read())


def attachment(content: bytes, name: str) -> Response:
    media_type = "application/json" if name.endswith(".json") else "application/octet-stream"
    disposition = f"attachment; filename*=utf-8''{quote(name, safe='', errors='replace')}"
    return Response(content, media_type=media_type, headers={"content-disposition": disposition})
