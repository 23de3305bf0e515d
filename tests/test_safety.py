import http.client
import io
import json
import os
import re
import shutil
from importlib.resources import files
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import safetensors.torch
import torch

from benchmarks.server import running
from gliomark import InputError
from gliomark.networks.model import Model
from tests.files import dice, read, reoriented, write

ELLIPSE = {"center": [0, 0, 0], "semi_axes": [[9, 0, 0], [0, 9, 0]]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("safety")
    for name in ("good", "broken"):
        shutil.copytree(demo / "studies/demo-1", folder / "studies" / name)
    scan = folder / "studies/broken/t2.nii.gz"
    scan.write_bytes(scan.read_bytes()[:50_000])
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with running(
        "serve", "--studies", folder / "studies", "--workspace", folder / "workspace"
    ) as server:
        yield server


def test_it_listens_on_loopback_only(server):
    listening = [
        c.laddr.ip
        for c in psutil.Process(server.process.pid).net_connections()
        if c.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
@pytest.mark.parametrize(
    ("method", "path"),
    [("GET", "/datastore/image?image=good"), ("POST", "/train/auto"), ("OPTIONS", "/info/")],
)
def test_other_sites_are_refused(server, headers, method, path):
    reply = server.http.request(method, path, headers=headers)
    assert reply.status_code == 403
    assert "access-control-allow-origin" not in reply.headers


def test_its_own_page_is_served(server):
    assert "For research only" in server.http.get("/", headers={"Origin": server.url}).text


def test_scans_are_not_kept_by_browsers(server):
    assert server.http.get("/datastore/image?image=good").headers["cache-control"] == "no-store"


def test_no_path_is_taken_from_a_request(server, folder, demo):
    outside = demo / "studies/demo-2/flair.nii.gz"
    for name in (str(outside), "../studies/good", "good/flair.nii.gz", ".."):
        assert server.infer("ellipse", name, ellipses=[ELLIPSE]).status_code == 404
        assert server.http.get("/datastore/image", params={"image": name}).status_code == 404
        assert server.save(name, "final", demo / "labels/demo-1.nii.gz").status_code == 404
        assert server.save("good", name, demo / "labels/demo-1.nii.gz").status_code == 400

    plain = server.infer("ellipse", "good", ellipses=[ELLIPSE])
    params = {
        "ellipses": [ELLIPSE],
        "image": str(outside),
        "label": str(demo / "marks/demo-2/ellipses.json"),
        "client_id": "../../x",
    }
    steered = server.http.post(
        "/infer/ellipse?image=good&output=image", data={"params": json.dumps(params)}
    )
    assert steered.content == plain.content
    assert sorted(path.name for path in folder.iterdir()) == ["studies", "workspace"]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("DELETE", "/datastore/image?id=good"),
        ("DELETE", "/datastore/?id=good"),
        ("DELETE", "/datastore/label?id=good&tag=final"),
        ("PUT", "/datastore/image?image=good"),
        ("PUT", "/session/"),
    ],
)
def test_scans_cannot_be_deleted_or_replaced(server, folder, method, path):
    assert server.http.request(method, path).status_code == 403
    assert len(list((folder / "studies/good").iterdir())) == 4


def test_no_stock_route_is_served_but_those_that_we_wrote(server):
    """They are read from monailabel's source, since importing its web app needs more packages."""
    present = set()
    for source in (files("monailabel") / "endpoints").glob("*.py"):
        prefix = re.search(r'prefix="(.*?)"', text := source.read_text())
        for method, path in re.findall(r'@router\.(\w+)\(\s*"(.*?)"', text):
            if (prefix[1] + path).startswith(("/train", "/scoring", "/infer/{", "/active")):
                continue
            route = method.upper(), re.sub(r"{.*?}", "auto", prefix[1] + path)
            if server.http.request(*route, follow_redirects=True).status_code not in (
                403,
                404,
                405,
            ):
                present.add(" ".join(route))
    assert present == {
        *("GET /auth/", "POST /auth/token", "GET /auth/token/valid", "GET /info/"),
        *("GET /datastore/", "GET /datastore/image/info", "GET /datastore/label/info"),
        *("GET /datastore/image", "HEAD /datastore/image"),
        *("GET /datastore/label", "HEAD /datastore/label", "PUT /datastore/label"),
    }
    for method, path in (("POST", "/reload"), ("GET", "/docs"), ("GET", "/static/favicon.ico")):
        assert server.http.request(method, path).status_code == 404


def test_a_model_file_never_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Trap(), pickled := io.BytesIO())
    named = {"architecture": "os:mkdir", "settings": {"path": str(tmp_path / "ran")}}
    description = torch.tensor(list(json.dumps(named).encode()), dtype=torch.uint8)
    for content in (pickled.getvalue(), safetensors.torch.save({"description.json": description})):
        with pytest.raises(InputError, match="auto-1 is damaged"):
            Model.decode(content, "auto-1")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("model", "case", "label", "params", "status", "cause"),
    [
        ("magic", "good", None, {}, 404, "no model 'magic'"),
        ("ellipse", "nobody", None, {}, 404, "no case 'nobody'"),
        ("ellipse", "broken", None, {"ellipses": [ELLIPSE]}, 400, "t2.nii.gz is truncated"),
        ("ellipse", "good", None, {"network": "none"}, 400, "Nothing is marked"),
        (
            "ellipse",
            "good",
            None,
            {"ellipses": [ELLIPSE | {"center": [900, 0, 0]}]},
            400,
            "outside the head",
        ),
        (
            "ellipse",
            "good",
            None,
            {"ellipses": [ELLIPSE | {"semi_axes": [[0, 0, 0], [0, 0, 0]]}]},
            400,
            "zero size",
        ),
        ("ellipse", "good", None, {"ellipses": "x"}, 400, "Ellipses must be"),
        ("ellipse", "good", ("a.json", b"{"), {}, 400, "a.json is not JSON"),
        ("ellipse", "good", None, {"roi": [1, 2]}, 400, "roi must be 6"),
        ("ellipse", "good", None, {"edema": [[1, 2]]}, 400, "clicks of edema"),
        ("ellipse", "good", None, {"spleen": [[70, 70, 70]]}, 400, "'spleen'"),
        ("ellipse", "good", None, {"edema": [[700, 70, 70]]}, 400, "outside the scan"),
        ("ellipse", "good", None, {"network": "big"}, 400, "network"),
        ("ellipse", "good", None, {"result_extension": "/x.png"}, 400, "x.png"),
        ("scribbles", "good", ("a.nii.gz", b"text"), {}, 400, "a.nii.gz is truncated, damaged"),
    ],
)
def test_bad_input_names_its_cause(server, model, case, label, params, status, cause):
    reply = server.infer(model, case, label, **params)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/train/auto", '{"minutes": -1}', "minutes"),
        ("/train/auto", '{"start": "x"}', "start"),
        ("/train/auto", "[", "not JSON"),
        ("/train/sunet", '{"start": "starter"}', "starter is an auto model"),
        ("/train/magic", "", "no model 'magic'"),
        ("/activelearning/magic", "", "no strategy 'magic'"),
        ("/infer/auto?image=good&output=pdf", "", "output"),
    ],
)
def test_bad_options_name_their_cause(server, path, body, cause):
    reply = server.http.post(path, content=body)
    assert reply.is_client_error
    assert cause in reply.json()["detail"]


def test_a_label_from_another_space_is_refused_and_nothing_is_saved(server, demo, tmp_path):
    misplaced = write(tmp_path / "a.nii", read(demo / "labels/demo-1.nii.gz")[0], np.eye(4))
    assert "outside" in server.save("good", "final", misplaced).json()["detail"]
    assert server.http.get("/datastore/").json()["completed"] == 0


def test_an_oversized_upload_is_refused_before_it_is_sent(server):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=30)
    connection.request("PUT", "/datastore/label?image=good", headers={"Content-Length": str(2**30)})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_broken_case_is_never_the_next_one(server):
    assert {server.http.post("/activelearning/random").json()["id"] for _ in range(4)} == {"good"}


def test_a_scan_that_changes_on_disk_is_read_again(server, folder, demo):
    marks = demo / "marks/demo-1/ellipses.json"
    before = read(server.infer("ellipse", "good", marks))
    scan = folder / "studies/good/flair.nii.gz"
    write(scan, *reoriented(*read(scan)))
    assert dice(read(server.infer("ellipse", "good", marks))[0], reoriented(*before)[0]) == 1
