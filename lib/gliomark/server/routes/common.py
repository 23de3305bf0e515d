"""What several routes take in or give back."""

from pathlib import PureWindowsPath
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request, Response, UploadFile

from gliomark.server.app import GliomarkApp
from gliomark.server.parameters import Upload, parse_json


async def _app(request: Request) -> GliomarkApp:
    app: GliomarkApp = request.app.state.gliomark
    return app


async def _json_body(request: Request) -> dict[str, Any]:
    return parse_json(await request.body())


App = Annotated[GliomarkApp, Depends(_app)]
JsonBody = Annotated[dict[str, Any], Depends(_json_body)]


def uploaded(file: UploadFile) -> Upload:
    """The stock client sends a whole path as the name. It is only used in messages."""
    return Upload(PureWindowsPath(file.filename or "The file").name[:200], file.file.read())


def attachment(content: bytes, name: str) -> Response:
    media_type = "application/json" if name.endswith(".json") else "application/octet-stream"
    disposition = f"attachment; filename*=utf-8''{quote(name, safe='', errors='replace')}"
    return Response(content, media_type=media_type, headers={"content-disposition": disposition})
