"""Requests to a gliomark server, with the standard library alone."""

import getpass
import json
import ssl
import uuid
from email import message_from_bytes
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener


class GliomarkError(Exception):
    """Its message is for the user."""


class MissingError(GliomarkError):
    pass


class SignInError(GliomarkError):
    pass


class Client:
    """`certificate` is a PEM file to trust, for a server whose issuer Slicer does not know."""

    def __init__(
        self, address: str, user: str = "", certificate: str = "", password: str = ""
    ) -> None:
        address = address.strip().rstrip("/")
        self.address = (
            address if address.startswith(("http://", "https://")) else f"http://{address}"
        )
        self.user = user.strip() or getpass.getuser()
        self._password, self._token = password, ""
        try:
            trust = ssl.create_default_context(cafile=certificate.strip() or None)
        except OSError as error:
            raise GliomarkError(f"{certificate} is not a certificate file: {error}") from error
        # Scans must not pass through a site's web proxy.
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))

    def get(self, path: str, **query: str) -> bytes:
        return self._send("GET", path, query)[1]

    def post(self, path: str, **body: object) -> Any:
        content = json.dumps({"client_id": self.user, **body}).encode()
        return json.loads(self._send("POST", path, {}, content)[1])

    def infer(
        self, model: str, case: str, file: bytes | None = None, **params: object
    ) -> tuple[dict[str, Any], bytes]:
        """The reply's description, and its label as `.nii.gz`."""
        form = self._form(params, file)
        media_type, content = self._send("POST", f"/infer/{model}", {"image": case}, *form)
        parts = message_from_bytes(f"Content-Type: {media_type}\n\n".encode() + content).walk()
        description, label = (part.get_payload(decode=True) for part in list(parts)[1:])
        assert isinstance(description, bytes)
        assert isinstance(label, bytes)
        return json.loads(description), label

    def save_label(self, case: str, file: bytes, **params: object) -> None:
        self._send("PUT", "/datastore/label", {"image": case}, *self._form(params, file))

    def save_marks(self, case: str, file: bytes | None, **params: object) -> bool:
        """Says whether anything changed."""
        reply = self._send("PUT", "/datastore/marks", {"image": case}, *self._form(params, file))
        return bool(json.loads(reply[1])["saved"])

    def _form(self, params: dict[str, object], file: bytes | None) -> tuple[bytes, str]:
        boundary = uuid.uuid4().hex
        fields = {'name="params"': json.dumps({"client_id": self.user, **params}).encode()}
        if file:
            fields['name="label"; filename="marks"'] = file
        body = b"".join(
            f"--{boundary}\r\nContent-Disposition: form-data; {name}\r\n\r\n".encode()
            + value
            + b"\r\n"
            for name, value in fields.items()
        )
        return body + f"--{boundary}--\r\n".encode(), f"multipart/form-data; boundary={boundary}"

    def _send(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        body: bytes | None = None,
        media_type: str = "application/json",
    ) -> tuple[str, bytes]:
        """Signs in when the server asks: at first, and again after its restart."""
        url = f"{self.address}{path}?{urlencode(query)}"
        request = Request(url, body, {"Content-Type": media_type}, method=method)
        # The server refuses an upload before reading it, and urllib may then miss the reason.
        if body and self._token:
            self.get("/auth/token/valid")
        try:
            return self._open(request)
        except SignInError:
            self._sign_in()
            return self._open(request)

    def _sign_in(self) -> None:
        if not self._password:
            raise SignInError(f"{self.address} needs your name and password.")
        form = urlencode({"username": self.user, "password": self._password}).encode()
        reply = self._open(Request(f"{self.address}/auth/token", form))[1]
        self._token = json.loads(reply)["access_token"]

    def _open(self, request: Request) -> tuple[str, bytes]:
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with self._opener.open(request, timeout=120) as reply:
                return reply.headers["Content-Type"], reply.read()
        except HTTPError as error:
            kind = {401: SignInError, 404: MissingError}.get(error.code, GliomarkError)
            if error.headers.get_content_type() == "application/json":
                raise kind(json.load(error)["detail"]) from error
            raise GliomarkError(f"{self.address} answered: {error}") from error
        except OSError as error:
            if isinstance(cause := getattr(error, "reason", None), ssl.SSLCertVerificationError):
                raise GliomarkError(
                    f"The certificate of {self.address} is not trusted ({cause.verify_message}). "
                    "Name its issuer's file under Certificate."
                ) from error
            raise GliomarkError(f"No gliomark server answers at {self.address}: {error}") from error
