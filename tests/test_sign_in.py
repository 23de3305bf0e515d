"""A server that listens beyond loopback: TLS, accounts, roles, and each client's way in."""

import json
import re
import shutil
import ssl
import stat
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources import files

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from monailabel.client import MONAILabelClient
from monailabel.client.client import MONAILabelClientException
from playwright.sync_api import expect

from benchmarks.browser import Annotator, chromium
from benchmarks.server import running
from gliomark.errors import InputError
from gliomark.server.app import GliomarkApp
from gliomark.server.listening import Listening
from gliomark.server.web import create_web_app
from gliomark.workspace.accounts import Accounts
from tests.access import PASSWORD, certificate_in, sign_in_at
from tests.files import dice, read

FOR_SIGN_IN = {("GET", "/auth/"), ("POST", "/auth/token")}
FOR_ADMINISTRATORS = {
    ("POST", "/train/"),
    ("POST", "/train/x"),
    ("DELETE", "/train/"),
    ("PUT", "/models/served"),
    ("POST", "/filters/"),
    ("PUT", "/filters/selection"),
    ("DELETE", "/scoring/"),
}
ELSEWHERE = {"Host": "gliomark.example"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("sign-in")
    for name in ("one", "two"):
        shutil.copytree(demo / "studies/demo-1", folder / "studies" / name)
    command = [sys.executable, "-m", "gliomark", "users", "add", "Zoë", "--role", "administrator"]
    subprocess.run(command, cwd=folder, input=f"{PASSWORD}\n", text=True, check=True)
    return folder


@pytest.fixture(scope="module")
def accounts(folder):
    accounts = Accounts(folder / "gliomark-workspace")
    accounts.add("ann", PASSWORD)
    return accounts


@pytest.fixture(scope="module")
def server(folder, accounts):
    """Its client has not signed in."""
    certificate, key = certificate_in(folder)
    arguments = ["--studies", folder / "studies", "--workspace", folder / "gliomark-workspace"]
    arguments += ["--host", "0.0.0.0", "--tls-cert", certificate, "--tls-key", key]
    arguments += ["--tunnel-port", "0", "--behind-proxy", "https://proxy.example"]
    with running("serve", *arguments, trust=certificate) as server:
        yield server


@contextmanager
def signed_in(server, folder, name, password=PASSWORD):
    """As from another machine."""
    trust = ssl.create_default_context(cafile=folder / "certificate.pem")
    with httpx.Client(
        base_url=server.url, headers=ELSEWHERE, verify=trust, timeout=120, trust_env=False
    ) as http:
        (own := replace(server, http=http)).sign_in(name, password)
        yield own


@pytest.fixture(scope="module")
def ann(server, folder):
    with signed_in(server, folder, "ann") as ann:
        yield ann


@pytest.fixture(scope="module")
def tunnel(server):
    address = re.search(r"tunnel ends at ([\d.]+:\d+)", server.log.read_text())[1]
    with httpx.Client(base_url=f"http://{address}", timeout=120, trust_env=False) as http:
        yield http


@pytest.fixture(scope="module")
def app(folder):
    return GliomarkApp("", str(folder / "studies"), {"workspace": str(folder / "unused")})


@pytest.fixture(scope="module")
def routes(app):
    """Every method and path in the app's own table, and every file of the page."""
    routes = set()
    for route in iter_route_contexts(create_web_app(app).routes):
        if route.methods:
            routes |= {(method, re.sub(r"{.*?}", "x", route.path)) for method in route.methods}
        else:
            routes |= {("GET", f"{route.path}/{p.name}") for p in route.app.directory.iterdir()}
    assert {("GET", "/openapi.json"), ("GET", "/page/main.js"), ("POST", "/infer/x")} < routes
    return routes


@pytest.mark.parametrize(
    "headers", [{}, ELSEWHERE, {"Host": "localhost"}, {"Authorization": "Bearer guess"}]
)
def test_every_route_but_those_of_sign_in_needs_it(server, routes, headers):
    reached = {r for r in routes if server.http.request(*r, headers=headers).status_code != 401}
    page = {("GET", f"/page/{name}") for name in ("sign-in.js", "style.css", "icon.svg")}
    assert reached == FOR_SIGN_IN | page


def test_the_routes_that_change_the_model_are_for_administrators(server, folder, ann, routes):
    def refused(http):
        # A body that is no JSON keeps a request that is let in from starting anything.
        tried = routes - {("DELETE", "/auth/token")}
        replies = {route: http.request(*route, content="[") for route in tried}
        assert 401 not in {reply.status_code for reply in replies.values()}
        return {
            route
            for route, reply in replies.items()
            if reply.status_code == 403 and "Only an administrator" in reply.text
        }

    assert refused(ann.http) == FOR_ADMINISTRATORS
    with signed_in(server, folder, "ZOE\N{COMBINING DIAERESIS}") as zoe:
        assert zoe.http.get("/auth/token/valid").json()["username"] == "Zoë"
        assert refused(zoe.http) == set()


def test_the_recorded_name_is_the_signed_in_one(ann, folder, demo):
    marks, label = demo / "marks/demo-1/ellipses.json", demo / "labels/demo-1.nii.gz"
    ann.infer("ellipse", "one", marks, client_id="Zoë").raise_for_status()
    draft = {"label": "one", "tag": "draft_ellipses", "client_id": "ann"}
    with signed_in(ann, folder, "Zoë") as zoe:
        assert zoe.http.get("/datastore/label", params=draft).status_code == 404
        handed = zoe.http.post("/activelearning/random", json={"client_id": "ann"}).json()["id"]
    opened = ann.http.get("/annotator/case", params={"image": handed, "client_id": "Zoë"})
    assert opened.json()["held_by_another"]

    ann.save("one", "final", label, client_id="Zoë").raise_for_status()
    params = json.dumps({"client_id": "PACS", "edema": [[70, 70, 70]]})
    ann.http.put("/datastore/marks?image=one", data={"params": params}).raise_for_status()
    ann.http.put("/annotator/work?image=one&client_id=Zoë", files={"marks": b"{}"})
    records = folder.glob("gliomark-workspace/cases/one/*/*/record.json")
    assert [json.loads(path.read_bytes())["user"] for path in records] == ["ann"] * 5


def test_monai_labels_client_signs_in_unchanged(server, demo, tmp_path):
    client = MONAILabelClient(server.url, str(tmp_path), "user-xyz")
    assert client.auth_enabled()
    assert not client.auth_valid_token()
    with pytest.raises(MONAILabelClientException, match="password is wrong"):
        client.auth_token("ann", "not the password")
    client.update_auth(client.auth_token("ann", PASSWORD))
    assert client.auth_valid_token()
    path, _ = client.infer("ellipse", "one", {}, str(demo / "marks/demo-1/ellipses.json"))
    assert dice(read(path)[0], read(demo / "labels/demo-1.nii.gz")[0]) > 0.85
    client.save_label("one", path)
    assert dice(read(client.download_label("one", "final"))[0], read(path)[0]) == 1
    with pytest.raises(MONAILabelClientException, match="Only an administrator"):
        client.train_start("auto", {})


def test_the_tunnel_gives_scans_with_no_token_and_nothing_else(tunnel, routes, folder):
    reached = {route for route in routes if tunnel.request(*route).status_code != 401}
    assert {route for route in reached if "/page/" not in route[1]} == FOR_SIGN_IN | {
        ("GET", "/datastore/image")
    }
    scan = "/datastore/image?image=one"
    assert tunnel.get(scan).content == (folder / "studies/one/flair.nii.gz").read_bytes()
    assert tunnel.get(scan, headers={"Host": "proxy.example"}).status_code == 401
    assert tunnel.get(scan, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_without_tls_only_the_proxy_is_answered(tunnel):
    form = {"username": "ann", "password": PASSWORD}
    assert "only over TLS" in tunnel.post("/auth/token", data=form, headers=ELSEWHERE).text
    proxied = {"Host": "proxy.example", "Origin": "https://proxy.example"}
    cookie = tunnel.post("/auth/token", data=form, headers=proxied).headers["set-cookie"]
    assert {"HttpOnly", "Secure", "SameSite=lax"} < set(cookie.split("; "))
    proxied["Cookie"] = cookie.partition(";")[0]
    assert tunnel.get("/info/", headers=proxied).json()["name"] == "gliomark"
    foreign = proxied | {"Origin": "https://other.example"}
    assert tunnel.post("/scoring/", headers=foreign).status_code == 403


def test_a_change_to_an_account_holds_at_once(server, folder, accounts):
    accounts.add("bob", PASSWORD)
    with signed_in(server, folder, "bob") as bob:
        assert bob.http.delete("/train/").status_code == 403
        accounts.set_role("bob", "administrator")
        assert bob.http.delete("/train/").status_code == 200
        accounts.set_password("bob", PASSWORD[::-1])
        assert bob.http.get("/info/").status_code == 401
        bob.sign_in("bob", PASSWORD[::-1])
        accounts.remove("bob")
        assert bob.http.get("/info/").status_code == 401


def test_a_token_ends_on_signing_out(server, folder):
    with signed_in(server, folder, "ann") as ann:
        ann.http.delete("/auth/token").raise_for_status()
        assert ann.http.get("/info/").status_code == 401


def test_guessing_is_stopped_even_at_the_right_password(server, accounts):
    accounts.add("eve", PASSWORD)
    forms = [
        {"username": name, "password": "guess"} for name in ("eve", "Eve", "EVE", "eve ", "eVe")
    ]
    forms.append({"username": "eve", "password": PASSWORD})
    replies = [server.http.post("/auth/token", data=form) for form in forms]
    assert [reply.status_code for reply in replies] == [401] * 5 + [429]
    assert server.http.post("/auth/token", content=bytes(20_000)).status_code == 413


def test_accounts_that_are_lost_or_damaged_let_nobody_in(ann, tunnel, folder):
    held = folder / "gliomark-workspace/accounts"
    held.rename(folder / "away")
    try:
        assert tunnel.get("/info/").status_code == ann.http.get("/info/").status_code == 401
        held.mkdir()
        (held / "users.json").write_text("{")
        assert ann.http.get("/info/").status_code == 409
    finally:
        shutil.rmtree(held, ignore_errors=True)
        (folder / "away").rename(held)


def test_passwords_are_stored_salted_and_hashed(server, folder, accounts):
    held = folder / "gliomark-workspace/accounts"
    assert stat.S_IMODE(held.stat().st_mode) == 0o700
    assert PASSWORD not in (held / "users.json").read_text() + server.log.read_text()
    assert accounts.get("ann").scrypt != accounts.get("Zoë").scrypt


@pytest.mark.parametrize(
    ("name", "password", "cause"),
    [
        ("ANN", PASSWORD, "already a user"),
        ("pacs", PASSWORD, "cannot be a user's name"),
        ("=1+1", PASSWORD, "cannot be a user's name"),
        ("cat", "short", "needs 12 to 256"),
    ],
)
def test_a_bad_account_names_its_cause(accounts, name, password, cause):
    with pytest.raises(InputError, match=cause):
        accounts.add(name, password)


def test_no_server_is_opened_to_others_without_accounts_and_tls(server, folder, tmp_path):
    workspace, certificate = folder / "gliomark-workspace", folder / "certificate.pem"
    with pytest.raises(InputError, match="unencrypted"):
        Listening("0.0.0.0", 8000).check(workspace, has_proxy=False)
    with pytest.raises(InputError, match="gliomark users add"):
        Listening("127.0.0.1", 8000).check(tmp_path, has_proxy=True)
    with pytest.raises(InputError, match="PEM files that belong together"):
        Listening("0.0.0.0", 8000, certificate)


def test_monai_labels_unguarded_web_app_cannot_start_ours(app):
    assert "instance.server_mode(True)" in (files("monailabel") / "app.py").read_text()
    with pytest.raises(InputError, match="--uvicorn_app"):
        app.server_mode(True)


def test_the_page_signs_in_and_keeps_each_users_marks_apart(server):
    with chromium() as browser:
        page = browser.new_page(ignore_https_errors=True)
        page.set_default_timeout(120_000)
        app, marks = Annotator(page), page.locator("#mark-list")
        page.goto(server.url.replace("0.0.0.0", "127.0.0.1") + "/#two")
        sign_in_at(page, "ann", "not the password")
        expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
        sign_in_at(page, "ann")
        expect(page.locator("#case-name")).to_have_text("two")
        expect(page.locator("#account")).to_contain_text("annannotator")
        app.settle()

        def run_out(route):
            page.context.clear_cookies()
            route.continue_(headers=route.request.headers | {"authorization": "Bearer old"})

        # The sign-in runs out as this ellipse is sent, so the server never gets it as a draft.
        page.route(re.compile("/annotator/label.*edited=true"), run_out, times=1)
        left, top, right, bottom = app.pane("Axial")
        x, y = (left + right) / 2, (top + bottom) / 2
        app.drag((x - 40, y - 40), (x + 40, y + 40))
        sign_in_at(page, "Zoë")
        expect(page.locator("#case-name")).to_have_text("two")
        expect(marks).to_have_text("None yet")
        page.get_by_role("button", name="Sign out").click()
        sign_in_at(page, "ann")
        expect(marks).to_contain_text("Axial")
        page.locator("#training-tab").click()
        expect(page.get_by_text("An administrator starts training")).to_be_visible()
        expect(page.get_by_text("Start training", exact=True)).to_be_hidden()
