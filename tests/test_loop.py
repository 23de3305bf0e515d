"""The whole loop against one server process, on real cases. The tests share it, in order."""

import hashlib
import json
import time

import numpy as np
import psutil
import pytest

from benchmarks import data
from benchmarks.server import running
from gliomark import Workspace
from tests.files import dice, read

MARKED = [f"BraTS2021_{n}" for n in ("00002", "00003", "00006", "01476", "01483", "01484")]
UNMARKED = ["BraTS2021_00005", "BraTS2021_01479", "BraTS2021_01480"]


def digest(folder):
    return {
        path: hashlib.sha256(path.read_bytes()).digest()
        for path in folder.rglob("*")
        if path.is_file()
    }


def wait_for(condition):
    for _ in range(1200):
        if value := condition():
            return value
        time.sleep(0.1)
    pytest.fail("It did not happen.")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, real_data):
    folder = tmp_path_factory.mktemp("loop")
    data.link_studies(folder / "studies", MARKED + UNMARKED)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    before = digest(folder / "studies")
    data.held_out_workspace(folder / "workspace")
    with running(
        "serve", "--studies", folder / "studies", "--workspace", folder / "workspace"
    ) as server:
        yield server
    assert digest(folder / "studies") == before


@pytest.fixture(scope="module")
def saved(server):
    """Ellipses on two cases, scribbles on one, and final labels on three."""
    assert "nothing to train on" in server.http.post("/train/auto").json()["detail"]
    assert server.infer("sunet", UNMARKED[0]).status_code == 409
    for case in MARKED[:2]:
        server.save(case, "ellipses", data.ellipses(case)).raise_for_status()
    server.save(MARKED[2], "scribbles", data.scribbles(MARKED[2])).raise_for_status()
    for case in MARKED[3:]:
        server.save(case, "final", data.reference(case)).raise_for_status()


@pytest.fixture(scope="module")
def trained(server, saved):
    status = server.train(steps=15, promote="always")
    assert status["status"] == "DONE", status
    return status["result"]


def test_saved_work_comes_back(server, saved):
    def get(case, tag):
        return server.http.get("/datastore/label", params={"label": case, "tag": tag})

    assert server.http.get("/info/").json()["datastore"] == {"total": 9, "completed": 6}
    ellipses = json.loads(data.ellipses(MARKED[1]).read_text())
    assert get(MARKED[1], "ellipses").json() == ellipses
    assert np.array_equal(read(get(MARKED[2], "scribbles"))[0], read(data.scribbles(MARKED[2]))[0])
    assert np.array_equal(
        read(get(MARKED[3], "final"))[0], read(data.reference(MARKED[3]))[0].clip(0, 3)
    )
    weak, truth = read(get(MARKED[1], "weak"))[0], read(data.reference(MARKED[1]))[0] != 0
    assert truth[weak == 1].mean() > 0.85
    assert truth[weak == 2].mean() < 0.01
    assert np.count_nonzero(weak) > 0.9 * (240 * 240 + 2 * 240 * 155)
    assert get(MARKED[1], "final").status_code == 404


def test_a_draft_is_kept_per_user_and_does_not_count_as_saved(server, saved):
    case = UNMARKED[0]
    ellipses = json.loads(data.ellipses(case).read_text())["ellipses"]
    first = server.infer("ellipse", case, ellipses=ellipses[:1], client_id="ann")
    server.infer("ellipse", case, ellipses=ellipses, client_id="bo")
    server.infer("ellipse", case, client_id="ann")
    draft = server.http.get(
        "/datastore/label", params={"label": case, "tag": "draft_ellipses", "client_id": "ann"}
    )
    assert draft.json() == {"ellipses": ellipses[:1]}
    assert (
        server.infer("ellipse", case, ellipses=ellipses[:1], client_id="bo").content
        == first.content
    )
    assert server.http.get("/datastore/").json()["completed"] == 6


def test_marks_can_be_taken_back(server, saved):
    def replace_marks(**params):
        form = {"params": json.dumps(params)}
        return server.http.put("/datastore/marks", params={"image": UNMARKED[0]}, data=form).json()

    ellipses = json.loads(data.ellipses(UNMARKED[0]).read_text())
    assert replace_marks(ellipses=ellipses)["saved"] == {"ellipses": 1}
    assert server.http.get("/datastore/").json()["completed"] == 7
    assert replace_marks()["saved"] == {"ellipses": 2}
    assert server.http.get("/datastore/").json()["completed"] == 6
    assert server.http.get(f"/datastore/label?label={UNMARKED[0]}&tag=ellipses").status_code == 404


def test_the_new_model_segments_unmarked_cases(server, trained):
    assert len(trained["train_cases"]) == 5
    assert trained["validation_cases"] == []  # The model that it started from has seen the sixth.
    reply = server.infer("auto", UNMARKED[0], output="json").json()
    assert (reply["model_version"], reply["sequences"]) == ("auto-2", ["flair", "t1ce", "t2", "t1"])
    assert list(reply["label_names"]) == ["necrotic_core", "edema", "enhancing_tumor"]
    scores = [
        dice(read(server.infer("auto", case))[0], read(data.reference(case))[0])
        for case in UNMARKED
    ]
    assert np.mean(scores) > 0.7


def test_the_model_gives_an_ellipse_its_tissues_unless_told_not_to(server, trained):
    replies = [
        server.infer(
            "ellipse", UNMARKED[0], data.ellipses(UNMARKED[0]), "json", network=network
        ).json()
        for network in ("served", "none")
    ]
    assert [(reply["model_version"], len(reply["label_names"])) for reply in replies] == [
        ("auto-2", 3),
        (None, 1),
    ]


def test_each_unmarked_case_goes_to_one_annotator_with_advice(server, trained):
    scoring = server.http.post("/scoring/informative?run_sync=true").json()
    assert (scoring["status"], scoring["result"]["scored"]) == ("DONE", 9)
    assert "informative" in server.http.get("/info/").json()["scoring"]

    def ask(user, strategy="informative"):
        return server.http.post(f"/activelearning/{strategy}", json={"client_id": user}).json()

    samples = [ask(user) for user in ("ann", "bo", "cy")]
    assert sorted(sample["id"] for sample in samples) == UNMARKED
    assert ask("di") == ask("di", "random") == {}
    assert ask("bo", "random")["id"] == samples[1]["id"]
    for sample in samples:
        areas = np.count_nonzero(read(data.reference(sample["id"]))[0], axis=(0, 1))
        assert sample["slice"]["axis"] == 2
        assert areas[sample["slice"]["index"]] > 0.7 * areas.max()
        assert sample["worth_dense_label"] in (True, False)


def test_a_run_reports_progress_leaves_the_server_answering_and_stops(server, trained):
    (worker,) = psutil.Process(server.process.pid).children()  # It was started ahead.
    server.http.post("/train/auto", json={"minutes": 30}).raise_for_status()
    assert server.http.post("/train/auto").status_code == 409
    wait_for(lambda: server.http.get("/train/").json().get("progress", {}).get("steps"))
    assert server.http.get("/train/?check_if_running=true").json()["status"] == "RUNNING"
    stats = next(iter(server.http.get("/info/").json()["train_stats"].values()))
    assert 0 <= stats["epoch"] < stats["total_epochs"]
    assert not stats["total_time"]
    assert stats["best_metric"] is not None
    assert server.infer("auto", UNMARKED[0], output="json").json()["model_version"] == "auto-2"

    assert psutil.Process(server.process.pid).children() == [worker]
    stopped = server.http.delete("/train/").json()
    assert stopped["status"] == "STOPPED"
    assert "unchanged" in stopped["details"][-1]
    assert server.http.get("/train/?check_if_running=true").status_code == 404
    assert not worker.is_running()


def test_retraining_keeps_roles_and_old_models_and_serves_the_new_one(server, folder, trained):
    result = server.train(minutes=0.05, promote="always")["result"]
    assert (result["started_from"], result["validation_cases"]) == (
        "auto-2",
        trained["validation_cases"],
    )
    assert server.infer("auto", UNMARKED[0], output="json").json()["model_version"] == "auto-3"
    assert Workspace(folder / "workspace").models.load("auto", 2).version == "auto-2"


def test_any_version_can_be_served_again(server, trained):
    for version in ("starter", "auto-2"):
        history = server.http.put("/models/served", json={"model_version": version}).json()["auto"]
        assert [record["model_version"] for record in history if record["served"]] == [version]
        assert server.infer("auto", UNMARKED[1], output="json").json()["model_version"] == version
    for version in ("auto-9", "sunet-0", "../auto-1", "auto"):
        assert server.http.put("/models/served", json={"model_version": version}).status_code == 404


def test_training_does_not_outlive_a_killed_server(server, trained):
    server.http.post("/train/auto", json={"minutes": 30}).raise_for_status()
    (child,) = wait_for(psutil.Process(server.process.pid).children)
    server.process.kill()
    assert wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
