"""Kills, a full disk, lost memory and scans that change. The server's tests share it, in order."""

import json
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.torch
import torch

import gliomark
from benchmarks.server import running
from gliomark import Ellipse, Workspace
from gliomark.cli.main import main
from gliomark.marks.ellipse_files import encode_ellipses
from gliomark.marks.marks import Marks
from gliomark.training import auto, checkpoint
from gliomark.training.progress import Progress
from gliomark.workspace.annotations import Tag
from tests.files import read, rewrite_case

CIRCLE = Ellipse([0, 0, 0], [[7, 0, 0], [0, 7, 0]])
ELLIPSES = ("ellipses.json", encode_ellipses([CIRCLE]))


class CutShortError(Exception):
    pass


def cut_short(studies, workspace, after, model="auto", **options):
    def stop(progress):
        if progress.steps > after:
            raise CutShortError

    with pytest.raises(CutShortError):
        gliomark.train(studies, workspace, model, on_progress=stop, **options)


def steps_seen(studies, workspace, model="auto", **options):
    """The record of a run, and the stage and number of each step that it took."""
    seen = []
    record = gliomark.train(
        studies, workspace, model, on_progress=lambda p: seen.append((p.stage, p.steps)), **options
    )
    return record, seen[:-1]


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(checkpoint, "LONGEST_PAUSE", 0)
    monkeypatch.setattr(auto, "CPU_PATCHES", (1, 16))


def test_nothing_is_lost_to_kills():
    kills = ["--saves=6", "--training=2", "--promotions=4", "--servers=0"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.kills", *kills], cwd=Path(__file__).parents[1], text=True
    )
    assert "Nothing was lost in 12 kills" in printed


def test_a_run_goes_on_with_its_weights_moments_and_stage(tmp_path, small, eager):
    workspace, options = Workspace(tmp_path), {"steps": 3, "start": "scratch"}
    workspace.save_ellipses(gliomark.load_case(small / "small-1"), [CIRCLE])
    cut_short(small, workspace, 4, "multistream", **options)
    (path,) = tmp_path.glob("checkpoints/*")
    before = safetensors.torch.load(path.read_bytes())
    cut_short(small, workspace, 5, "multistream", **options)
    after = safetensors.torch.load(path.read_bytes())
    assert (before["0/step"], after["0/step"]) == (4, 5)
    counts = [key for key in after if key.endswith("num_batches_tracked")]
    assert {(int(before[key]), int(after[key])) for key in counts} == {(4, 5)}

    record, seen = steps_seen(small, workspace, "multistream", **options)
    assert seen == [("dense", 6)]
    assert record["steps"] == {"ellipses": 3, "dense": 3}
    assert record["resumed"] == {"steps": 5, "same_work": True}
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "resumed"),
    [
        ("saved", {"steps": 1, "same_work": False}),
        ("withdrawn", None),
        ("refused", None),
        ("damaged", None),
    ],
)
def test_a_checkpoint_never_cuts_other_work_short(tmp_path, small, eager, change, resumed):
    studies, workspace = shutil.copytree(small, tmp_path / "studies"), Workspace(tmp_path / "w")
    cut_short(studies, workspace, 1, steps=2)
    if change == "saved":
        workspace.save_ellipses(gliomark.load_case(studies / "small-1"), [CIRCLE])
    elif change == "withdrawn":
        shutil.rmtree(studies / "small-2")
    elif change == "damaged":
        next(workspace.path.glob("checkpoints/*")).write_bytes(b"?")
    record, seen = steps_seen(studies, workspace, steps=2, resume=change != "refused")
    assert (record["resumed"], [step for _, step in seen]) == (resumed, [1, 2])


def test_the_command_says_that_memory_ran_out(tmp_path, small, eager, monkeypatch):
    monkeypatch.setattr(Progress, "advance", lambda *_: torch.empty(2**55))
    with pytest.raises(SystemExit, match="not enough memory"):
        main(["train", "--studies", str(small), "--workspace", str(tmp_path)])
    assert Workspace(tmp_path).models.served("auto").version == "starter"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("durable")
    shutil.copytree(small, folder / "studies", ignore=shutil.ignore_patterns("seg.*"))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with running("serve", "--studies", folder / "studies", "--workspace", folder / "w") as server:
        yield server


def submit(server, case, reply, user):
    return server.save(case, "final", ("label.nii.gz", reply.content), client_id=user)


def test_a_version_names_its_user_time_marks_and_model(server):
    replies = {
        "ann": server.infer("ellipse", "small-1", ELLIPSES, client_id="ann"),
        "bo": server.infer("ellipse", "small-1", ELLIPSES, client_id="bo", network="none"),
        "cy": server.infer("auto", "small-1", client_id="cy"),
    }
    began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
    for user, reply in replies.items():
        submit(server, "small-1", reply, user).raise_for_status()
    history = server.http.get("/datastore/label/info?label=small-1").json()["versions"]
    assert [(record["user"], record["marks"], record["model_version"]) for record in history] == [
        ("ann", {"ellipses": 1}, "starter"),
        ("bo", {"ellipses": 2}, None),
        ("cy", {}, "starter"),
    ]
    assert all(record["saved"] >= began for record in history)


def test_two_processes_and_their_users_lose_no_version_and_mix_no_saves(server, folder, small):
    workspace, case = Workspace(folder / "w"), gliomark.load_case(folder / "studies/small-2")
    label = gliomark.load_label(small / "small-2/seg.nii.gz")

    def save(number):
        user, drawn = str(number), Ellipse([0, 0, 0], [[5 + number, 0, 0], [0, 7, 0]])
        if number % 2:
            return workspace.replace_marks(case, Marks((drawn,)), user, label)["ellipses"]
        file = ("ellipses.json", encode_ellipses([drawn]))
        return server.save(case.id, "ellipses", file, client_id=user).json()["saved"]["ellipses"]

    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(save, range(12)))
    for number, version in enumerate(versions):
        (drawn,) = gliomark.load_ellipses(workspace.file(case.id, Tag.ELLIPSES, version))
        assert drawn.semi_axes[0, 0] == 5 + number
    sources = [record["marks"]["ellipses"] for record in workspace.history(case.id, Tag.FINAL)]
    assert sources == sorted(versions[1::2])


def test_a_scan_that_changes_gets_no_label_of_the_old_one(server, folder):
    query = {"image": "small-2", "client_id": "di"}
    opened = server.http.get("/annotator/case", params=query).json()
    label = server.infer("ellipse", "small-2", ELLIPSES, client_id="di")
    home = folder / "studies/small-2"
    shutil.move(home, folder / "before")
    rewrite_case(folder / "before", home, lambda array, affine: (np.roll(array, 3, 0), affine))
    server.http.get("/datastore/image?image=unknown")  # The folder is listed again.

    assert "changed on disk" in submit(server, "small-2", label, "di").json()["detail"]
    work = {"marks": json.dumps(opened["marks"]).encode()}
    refused = server.http.put("/annotator/work", params=query | {"key": opened["key"]}, files=work)
    assert "changed on disk" in refused.json()["detail"]
    assert server.http.get("/datastore/label?label=small-2").status_code == 409
    again = server.http.get("/annotator/case", params=query | {"client_id": "eve"}).json()
    assert (opened["scans_changed"], again["scans_changed"]) == (False, True)
    assert again["marks"] == {"ellipses": [], "strokes": {}, "from_final": False}

    label = server.infer("ellipse", "small-2", ELLIPSES, client_id="di")
    submit(server, "small-2", label, "di").raise_for_status()
    stored = read(server.http.get("/datastore/label?label=small-2"))
    assert np.array_equal(stored[0], read(label)[0])


def test_a_full_disk_is_named_and_leaves_earlier_work_whole(server, folder):
    def stored():
        return {p: p.read_bytes() for p in folder.glob("w/[cm]*/**/*") if p.is_file()}

    before, label = stored(), server.http.get("/datastore/label?label=small-1")
    parent = psutil.Process(server.process.pid)
    limits = parent.rlimit(resource.RLIMIT_FSIZE)
    # The kernel then refuses to write past a file's 100th byte, as it does on a full disk.
    for process in (parent, *parent.children()):
        process.rlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    refused, status = submit(server, "small-1", label, "ann"), server.train(steps=1)
    for process in (parent, *parent.children()):
        process.rlimit(resource.RLIMIT_FSIZE, limits)

    assert (refused.status_code, status["status"]) == (507, "ERROR")
    assert "The disk is full" in refused.json()["detail"]
    assert "The disk is full" in status["details"][-1]
    assert stored() == before
    assert submit(server, "small-1", label, "ann").json()["saved"] == {"final": 4}


def test_a_run_that_the_system_kills_is_reported_and_goes_on_later(server, folder):
    # A checkpoint is due after each 20th of the time, however slow the machine.
    options = {"minutes": 1.5, "promote": "always"}
    server.http.post("/train/auto", json=options).raise_for_status()
    while not list(folder.glob("w/checkpoints/[!.]*")):
        assert server.http.get("/train/").json()["status"] in ("SUBMITTED", "RUNNING")
        time.sleep(0.1)
    (worker,) = psutil.Process(server.process.pid).children()
    assert Path(f"/proc/{worker.pid}/oom_score_adj").read_text() == "1000\n"
    worker.kill()
    status = server.wait_for_training()
    assert status["status"] == "ERROR"
    assert "out of memory" in status["details"][-1]
    assert server.infer("auto", "small-1", output="json").json()["model_version"] == "starter"

    server.process.kill()
    first = []

    def stop(progress):
        first.append((progress.steps, progress.done))
        raise CutShortError

    with pytest.raises(CutShortError):
        gliomark.train(folder / "studies", folder / "w", on_progress=stop, **options)
    assert first[0][0] > 1
    assert first[0][1] > 1 / 20
