"""Large cohorts: what is kept in memory must follow the files, and stay within bounds."""

import json
import shutil

import psutil
import pytest

import gliomark
from benchmarks.server import running
from gliomark import stamps
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import Listing, find_cases
from gliomark.marks.marks import Marks
from gliomark.server import open_cases
from gliomark.server.catalogue import SMALL_COHORT
from gliomark.server.standby import Standby
from tests.test_loop import wait_for


def test_a_listing_follows_every_change_and_reads_only_what_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "_TICK_NS", 0.03e9)
    studies, elsewhere = tmp_path / "studies", tmp_path / "elsewhere"

    def put(name, text=""):
        (studies / name).parent.mkdir(parents=True, exist_ok=True)
        (studies / name).write_text(text)

    def channels(*names):
        put("set/dataset.json", json.dumps({"channel_names": dict(enumerate(names))}))

    def mount():
        elsewhere.mkdir()
        (elsewhere / "t2.nii").touch()

    put("kept/flair.nii")
    put("set/imagesTr/x_0000.nii")
    (studies / "linked").symlink_to(elsewhere)
    (studies / "kept/loop").symlink_to(studies)
    listing = Listing(studies)
    changes = [
        lambda: put("a/deep/flair.nii"),
        lambda: put("a/deep/seg.nii"),
        lambda: channels("t1"),
        lambda: channels("t2"),
        mount,
        lambda: (studies / "a").rename(studies / "b"),
        lambda: put("b/gliomark-workspace.json"),
        lambda: shutil.rmtree(elsewhere),
    ]
    for change in changes:
        before = wait_for(lambda: (cases := listing.cases()) is listing.cases() and cases)
        change()
        after = listing.cases()
        assert before != after == find_cases(studies)
        assert after["kept"].scans[Sequence.FLAIR] is before["kept"].scans[Sequence.FLAIR]
    assert {name: files.sequences for name, files in after.items()} == {
        "kept": ["flair"],
        "x": ["t2"],
    }


def test_what_another_process_saves_or_takes_back_is_seen(tmp_path, demo, phantom):
    ours, theirs = gliomark.Workspace(tmp_path), gliomark.Workspace(tmp_path)
    ellipses = gliomark.load_ellipses(demo / "marks/demo-1/ellipses.json")
    assert ours.saved_tags() == {}
    theirs.save_ellipses(phantom, ellipses)
    assert ours.saved_tags() == {"demo-1": ["ellipses"]}
    theirs.save_label(phantom, gliomark.load_label(demo / "labels/demo-1.nii.gz"))
    assert ours.saved_tags() == {"demo-1": ["ellipses", "final"]}
    theirs.replace_marks(phantom, Marks())
    (tmp_path / ".saved").unlink()
    assert ours.saved_tags() == {"demo-1": ["final"]}
    (tmp_path / "cases/demo-1").rename(tmp_path / "cases/renamed")
    assert ours.saved_tags() == {"renamed": ["final"]}
    for marks in (Marks(tuple(ellipses)), Marks()):
        theirs.save_draft("demo-1", "ann", marks)
        assert ours.has_draft("demo-1", "ann") is bool(marks)


def test_open_cases_are_bounded_and_the_least_recently_used_goes(demo, phantom, monkeypatch):
    monkeypatch.setattr(open_cases, "IMAGE_BYTES", 2.5 * phantom.image.nbytes)
    a, b, c = list(find_cases(demo / "studies").values())[:3]
    held = open_cases.OpenCases()
    first, second = held.get(a), held.get(b)
    assert held.get(a) is first
    held.get(c)
    assert held.get(a) is first
    assert held.get(b) is not second


def test_a_waiting_trainer_that_was_killed_is_replaced(tmp_path):
    standby, before = Standby(tmp_path, tmp_path / "work"), set(psutil.Process().children())
    standby.prepare()
    standby.prepare()
    (waiting,) = set(psutil.Process().children()) - before
    waiting.kill()
    wait_for(lambda: waiting.status() == psutil.STATUS_ZOMBIE and waiting.num_threads() == 1)
    with standby.take() as worker:
        assert worker.pid != waiting.pid
        worker.kill()


@pytest.fixture(scope="module")
def large(tmp_path_factory, demo):
    """One case can be read. The others are empty files, which a server lists all the same."""
    folder = tmp_path_factory.mktemp("large")
    shutil.copytree(demo / "studies/demo-1", folder / "studies/good")
    for number in range(SMALL_COHORT + 1):
        for kind in ("flair", "seg"):
            (folder / f"studies/done{number}_{kind}.nii.gz").touch()
    return folder


def test_a_large_cohort_is_watched_and_its_next_case_comes_without_waiting(large):
    with running("serve", "--studies", large / "studies", "--workspace", large / "work") as server:

        def next_case(**params):
            return server.http.post("/activelearning/informative", json=params).json()

        def total():
            return server.http.get("/info/").json()["datastore"]["total"]

        unscored = next_case()
        assert (unscored["id"], unscored["uncertainty"], unscored["slice"]) == ("good", None, None)
        advised = next_case(wait=True)
        assert advised["slice"]["axis"] == 2
        assert next_case() == advised

        (large / "studies/broken_flair.nii.gz").touch()
        wait_for(lambda: total() == SMALL_COHORT + 3)
        assert server.infer("auto", "broken").status_code == 400
        assert next_case(client_id="bo") == {}
        (large / "studies/broken_flair.nii.gz").unlink()
        wait_for(lambda: total() == SMALL_COHORT + 2)
