"""Refuse every request that does not come from this machine's own user or clients."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 256 * 2**20
_TOO_LARGE = f"The request is larger than the limit of {MAX_UPLOAD_BYTES // 2**20} MiB."
_PAGE_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guards:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refusal := _refusal(scope):
            return await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Scans are patient data, which a browser must not keep on its disk.
                is_code = scope["path"].startswith(("/page/", "/ohif/"))
                caching = b"no-cache" if is_code else b"no-store"
                headers = [*_PAGE_HEADERS, (b"cache-control", caching)]
                own = dict(message["headers"])
                message["headers"] = [*message["headers"], *(h for h in headers if h[0] not in own)]
            await send(message)

        return await self._app(scope, counted, with_headers)


def _refusal(scope: Scope) -> tuple[int, str] | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        name = None
    # A foreign name that resolves to this machine is how a web page gets round the origin check.
    if not is_loopback(name) or not is_loopback((scope["client"] or [None])[0]):
        return 403, "This server answers only on its own machine, as localhost or 127.0.0.1."
    foreign = headers.get("origin", f"{scope['scheme']}://{host}") != f"{scope['scheme']}://{host}"
    linked = headers.get("sec-fetch-site") in ("cross-site", "same-site") and scope["path"] != "/"
    if foreign or linked:
        return 403, "Requests from other web sites are refused."
    length = headers.get("content-length", "")
    return (413, _TOO_LARGE) if length.isdecimal() and int(length) > MAX_UPLOAD_BYTES else None
