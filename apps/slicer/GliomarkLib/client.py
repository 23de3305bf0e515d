"""Requests to a gliomark server, with the standard library alone."""

import getpass
import json
import uuid
from email import message_from_bytes
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener


class GliomarkError(Exception):
    """Its message is for the user."""


class MissingError(GliomarkError):
    pass


class Client:
    def __init__(self, address: str, user: str = "") -> None:
        address = address.strip().rstrip("/")
        self.address = (
            address if address.startswith(("http://", "https://")) else f"http://{address}"
        )
        self.user = user.strip() or getpass.getuser()
        # Scans must not pass through a site's web proxy.
        self._opener = build_opener(ProxyHandler({}))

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
        url = f"{self.address}{path}?{urlencode(query)}"
        request = Request(url, body, {"Content-Type": media_type}, method=method)
        try:
            with self._opener.open(request, timeout=120) as reply:
                return reply.headers["Content-Type"], reply.read()
        except HTTPError as error:
            kind = MissingError if error.code == 404 else GliomarkError
            if error.headers.get_content_type() == "application/json":
                raise kind(json.load(error)["detail"]) from error
            raise GliomarkError(f"{self.address} answered: {error}") from error
        except OSError as error:
            raise GliomarkError(f"No gliomark server answers at {self.address}: {error}") from error
