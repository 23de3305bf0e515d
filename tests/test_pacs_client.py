"""The DICOMweb client, against a small server that misbehaves as Orthanc will not."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gliomark.errors import UnavailableError
from gliomark.pacs.client import Pacs

STUDIES = [{"0020000D": {"vr": "UI", "Value": [f"1.{number}"]}} for number in range(3)]


@pytest.fixture
def pacs():
    """A client of a server that answers each request with `answer(request)`: a status and JSON."""
    server = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)

    def connect(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = answer(self)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        server.RequestHandlerClass = Handler
        return Pacs(f"http://127.0.0.1:{server.server_port}/dicom-web")

    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    with server:
        yield connect
        server.shutdown()


def test_a_busy_server_is_asked_again(pacs):
    replies = iter([(503, []), (429, []), (200, STUDIES), (200, [])])
    assert len(pacs(lambda _: next(replies)).studies()) == 3
    with pytest.raises(UnavailableError, match="busy or down"):
        pacs(lambda _: (503, [])).studies()


def test_a_server_that_ignores_the_offset_loses_no_study(pacs):
    client = pacs(lambda request: (200, STUDIES[:2] if "limit" in request.path else STUDIES))
    assert [study.StudyInstanceUID for study in client.studies()] == ["1.0", "1.1", "1.2"]


def test_a_token_is_sent_and_follows_no_redirect(pacs, monkeypatch):
    monkeypatch.setenv("GLIOMARK_PACS_TOKEN", "abc")
    asked = []
    with pytest.raises(UnavailableError, match="another address"):
        pacs(lambda request: asked.append(request) or (302, [])).studies()
    assert {request.headers["Authorization"] for request in asked} == {"Bearer abc"}
    assert not [request for request in asked if "elsewhere" in request.path]
