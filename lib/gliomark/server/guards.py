"""What every request passes before it is routed: where it is from, who sent it, and its size."""

import ipaddress
from pathlib import Path
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from gliomark.errors import ConflictError
from gliomark.server.sessions import CHALLENGE, Sessions
from gliomark.workspace.accounts import Account

PAGE = Path(__file__).with_name("page")
MAX_UPLOAD_BYTES = 256 * 2**20
_MAX_SIGN_IN_BYTES = 16 * 2**10
_FOR_SIGN_IN = {
    ("GET", "/auth/"),
    ("POST", "/auth/token"),
    ("GET", "/page/sign-in.js"),
    ("GET", "/page/style.css"),
    ("GET", "/page/icon.svg"),
}
# The one request that the stock Slicer plugin sends with no token.
_THROUGH_TUNNEL = ("GET", "/datastore/image")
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


def cookie_name(request: HTTPConnection) -> str:
    """A browser sends a cookie to every port of a host, so each server's has a name of its own."""
    return f"gliomark-{(request.scope['server'] or ('', 0))[1]}"


def token_of(request: HTTPConnection) -> str:
    kind, _, token = request.headers.get("authorization", "").partition(" ")
    return token if kind.lower() == "bearer" else request.cookies.get(cookie_name(request), "")


class Guards:
    """Sets `request.state.account`, which is None on a server with no sign-in.

    `proxy` is the name that a TLS proxy answers to, and `tunnel_port` the stock plugin's port.
    """

    def __init__(
        self, app: ASGIApp, sessions: Sessions, proxy: str | None, tunnel_port: int | None
    ) -> None:
        self._app, self._sessions = app, sessions
        self._proxy, self._tunnel_port = proxy, tunnel_port

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await WebSocketClose()(scope, receive, send)
        request, received = HTTPConnection(scope), 0
        limit = _MAX_SIGN_IN_BYTES if _route(request) in _FOR_SIGN_IN else MAX_UPLOAD_BYTES

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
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

        try:
            self._check_source(request)
            request.state.account = self._account(request)
            _check_size(int(request.headers.get("content-length", 0)), limit)
        except HTTPException as refusal:
            return await _reply(request, refusal)(scope, receive, with_headers)
        return await self._app(scope, counted, with_headers)

    def _check_source(self, request: HTTPConnection) -> None:
        headers, scope = request.headers, request.scope
        if (host := headers.get("host", "")).lower() == self._proxy:
            scope["scheme"] = "https"
        if not _is_local(request):
            if not self._sessions.required:
                raise HTTPException(
                    403, "This server answers only on its own machine, as localhost or 127.0.0.1."
                )
            if scope["scheme"] != "https":
                raise HTTPException(
                    403, "This server answers other machines only over TLS, or by its proxy's name."
                )
        own = f"{scope['scheme']}://{host}"
        is_linked = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if headers.get("origin", own) != own or (is_linked and scope["path"] != "/"):
            raise HTTPException(403, "Requests from other web sites are refused.")

    def _account(self, request: HTTPConnection) -> Account | None:
        if not self._sessions.required or _route(request) in _FOR_SIGN_IN:
            return None
        is_tunnel = _is_local(request) and request.scope["server"][1] == self._tunnel_port
        if is_tunnel and _route(request) == _THROUGH_TUNNEL:
            return None
        try:
            account = self._sessions.account(token_of(request))
        except (ConflictError, OSError) as error:
            raise HTTPException(409, "The server cannot read its accounts.") from error
        if account is None:
            raise HTTPException(401, "Sign in first.", CHALLENGE)
        return account


def _route(request: HTTPConnection) -> tuple[str, str]:
    return request.scope["method"], request.scope["path"]


def _is_local(request: HTTPConnection) -> bool:
    try:
        # A foreign name that resolves to this machine is how a page gets round the origin check.
        name = urlsplit(f"//{request.headers.get('host', '')}").hostname
    except ValueError:
        return False
    ends = [(request.scope[end] or [None])[0] for end in ("client", "server")]
    return all(map(is_loopback, [name, *ends]))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The request is larger than the limit of {limit:,} bytes.")


def _reply(request: HTTPConnection, refusal: HTTPException) -> Response:
    """A person gets the sign-in screen in place of the page that they asked for."""
    if refusal.status_code == 401 and request.headers.get("accept", "").startswith("text/html"):
        return HTMLResponse((PAGE / "sign-in.html").read_bytes(), 401, refusal.headers)
    return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
