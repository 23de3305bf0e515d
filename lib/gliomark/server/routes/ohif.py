"""`/ohif`, the copy that monailabel ships, and `/proxy/dicom`, its way to the PACS."""

import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from gliomark.errors import NotFoundError
from gliomark.server.datastore import RefusedError
from gliomark.server.remote import PacsCatalogue
from gliomark.server.routes.common import App

router = APIRouter(include_in_schema=False)

_OHIF = Path(str(files("monailabel")), "endpoints", "static", "ohif").resolve()
# It has inline scripts and decodes images in WebAssembly. It may still reach no other host.
_POLICY = {
    "content-security-policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'"
}
# A viewer may read anything under /studies, and add files. It may not delete or reject any.
_ALLOWED = {"GET": r"studies(/[0-9A-Za-z][\w.,-]*)*", "POST": r"studies(/[0-9][0-9.]*)?"}


def _remote(app: App) -> PacsCatalogue:
    if not isinstance(app.store.catalogue, PacsCatalogue):
        raise NotFoundError("OHIF needs a PACS. Start gliomark serve with --studies URL.")
    return app.store.catalogue


async def _body(request: Request) -> bytes:
    return await request.body()


Remote = Annotated[PacsCatalogue, Depends(_remote)]


@router.get("/ohif/{path:path}")
def viewer(_: Remote, request: Request, path: str) -> Response:
    file = (_OHIF / path).resolve() if "\0" not in path else _OHIF
    if file.is_relative_to(_OHIF) and file.is_file() and file.name != "index.html":
        return FileResponse(file, headers=_POLICY)
    # No policy stops a browser from connecting ahead to a font's host.
    page = re.sub(r'<link[^>]*"https://[^>]*>', "", (_OHIF / "index.html").read_text("utf-8"))
    reply = HTMLResponse(page, headers=_POLICY)
    # Its panel would assume port 8000. Starlette's set_cookie adds quotes, which OHIF keeps.
    reply.headers["set-cookie"] = f"MONAILABEL_SERVER_URL={request.base_url}; Path=/ohif"
    return reply


@router.api_route("/proxy/dicom/{service}/{path:path}", methods=list(_ALLOWED))
def proxy(
    remote: Remote,
    request: Request,
    service: Literal["qido", "wado", "stow"],
    path: str,
    body: Annotated[bytes, Depends(_body)],
) -> Response:
    if not re.fullmatch(_ALLOWED[request.method], path):
        raise RefusedError("The viewer may only read studies and add files to them.")
    pacs, sent = remote.mirror.pacs, request.headers
    headers = {name: sent[name] for name in ("accept", "content-type") if name in sent}
    reply = pacs.forward(request.method, path, request.url.query, headers, body)
    content, kind = reply.content, reply.headers.get("content-type", "")
    if "json" in kind:
        if request.method == "POST" and reply.ok:
            remote.stored(content)
        content = content.replace(pacs.url.encode(), f"/proxy/dicom/{service}".encode())
    # The sandbox keeps a page or picture that is stored in the PACS from running as ours.
    passed = {"content-type": kind, "content-security-policy": "sandbox"}
    return Response(content, reply.status_code, passed)
