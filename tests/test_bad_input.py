"""Damaged, oversized and oddly saved input, on a server whose use of the network is recorded.

The tests share that server, in order: nothing is saved until schemathesis has run.
"""

import gzip
import hashlib
import json
import os
import shutil
import socket
from email.message import Message

import nibabel as nib
import numpy as np
import pytest

from benchmarks import fuzz, limits, samples
from benchmarks.samples import CASE, ELLIPSE, GRID, LESION
from benchmarks.server import running
from tests.files import dice, read, write

# Python runs this at start, in the server and in any process that the server starts.
WATCH = """
import os, sys

def watch(event, arguments):
    if event.startswith("socket.") and event not in ("socket.__new__", "socket.gethostname"):
        with open(os.environ["NETWORK_LOG"], "a") as log:
            print(event, file=log)
        if event != "socket.bind":
            raise OSError("The test lets no connection out.")

sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad-input")
    samples.write_small_case(folder / "studies")
    (folder / "sitecustomize.py").write_text(WATCH)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    arguments = ["--studies", folder / "studies", "--workspace", folder / "workspace"]
    environment = {"NETWORK_LOG": str(folder / "network.log")}
    environment["PYTHONPATH"] = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", ".")])
    with running("serve", *arguments, env=os.environ | environment) as server:
        yield server


@pytest.fixture(scope="module")
def scan(folder):
    return read(folder / "studies" / CASE / "flair.nii")[0]


@pytest.fixture(scope="module")
def plain(server):
    """The label that the small case gets."""
    label = segmented(server, CASE)
    assert dice(label, LESION) > 0.8
    return label


def segmented(server, case):
    return read(server.infer("ellipse", case, ellipses=[ELLIPSE], network="none"))[0]


def test_readers_answer_damaged_files_with_a_result_or_a_message(tmp_path):
    outcomes = {name: fuzz.crashes(reader, 40) for name, reader in fuzz.readers(tmp_path).items()}
    assert [crash for _, crashes in outcomes.values() for crash in crashes] == []
    assert 100 < sum(count for count, _ in outcomes.values()) < 400


def test_schemathesis_finds_no_server_error(server, tmp_path):
    done = fuzz.schemathesis(server, tmp_path, "--phases", "fuzzing", "--max-examples", "5")
    assert done.returncode == 0, done.stdout


@pytest.mark.usefixtures("plain")
def test_past_each_limit_a_server_short_of_memory_names_it_and_saves_nothing(server):
    server.save(CASE, "final", ("loads the DICOM libraries", bytes(128) + b"DICM"))
    with limits.capped(server):
        for title, (send, cause) in limits.attempts(server).items():
            reply = send()
            assert reply.is_client_error, title
            assert cause in reply.json()["detail"], title
    assert server.http.get("/datastore/").json()["completed"] == 0


def test_odd_requests_get_no_server_error(server):
    assert {reply.status_code // 100 for reply in fuzz.odd_requests(server, 8)} == {2, 4}


@pytest.mark.parametrize(
    "name",
    [
        "Zoë Müller 李",
        "<img src=x> & 'a' \"b\"; c=d",
        "=1+1,%41#?@t2",
        "two\r\nX-Header: lines",
        "a\\..\\up",
        os.fsdecode("Latin-1 é".encode("latin-1")),
    ],
    ids=ascii,
)
def test_any_case_name_stays_text(server, folder, plain, name):
    before = set(server.http.get("/datastore/?output=all").json()["objects"])
    shutil.copytree(folder / "studies" / CASE, folder / "studies" / name)
    server.infer("auto", "unknown, so the folder is listed again")
    (case,) = set(server.http.get("/datastore/?output=all").json()["objects"]) - before
    assert case == name.replace("\udce9", "%E9")
    assert case in [row["id"] for row in server.http.get("/annotator/cases").json()["cases"]]
    assert np.array_equal(segmented(server, case), plain)

    reply, header = server.http.get("/datastore/image", params={"image": case}), Message()
    header["content-disposition"] = reply.headers["content-disposition"]
    assert header.get_filename() == f"{case}_flair.nii"
    assert "x-header" not in reply.headers
    server.save(case, "final", ("a.nii", samples.label()), client_id=case).raise_for_status()
    (record,) = (folder / "workspace/cases" / case).glob("final/*/record.json")
    assert json.loads(record.read_bytes())["user"] == case


def test_files_as_people_save_them_give_the_same_label(server, folder, scan, plain):
    home = folder / "studies" / "as saved"
    (home / "__MACOSX").mkdir(parents=True)
    for junk in ("._Sujet é FLAIR.NII.GZ", ".DS_Store", "Thumbs.db", "__MACOSX/t2.nii.gz"):
        (home / junk).write_bytes(b"\0\5\x16\7")
    scaled = nib.Nifti1Image(scan[..., None] * 2 - 600, GRID.affine)
    scaled.header.set_slope_inter(0.5, 300)
    (home / "Sujet é FLAIR.NII.GZ").write_bytes(gzip.compress(scaled.to_bytes()))
    # As another program's resampling leaves a label: floats, a little off, with NaN outside.
    floats = np.where(scan == 0, np.nan, 2 * LESION + 1e-6)
    write(home / "seg.nii", floats[..., None], GRID.affine).rename(home / "Sujet é SEG.NII")

    marks = json.dumps({"ellipses": [ELLIPSE]}, indent=1)
    for encoding in ("utf-8-sig", "utf-16"):
        file = ("É.JSON", marks.replace("\n", "\r\n").encode(encoding))
        assert np.array_equal(
            read(server.infer("ellipse", "as saved", file, network="none"))[0], plain
        )
    final = server.http.get("/datastore/label", params={"label": "as saved"})
    assert np.array_equal(read(final)[0], 2 * LESION)


def test_nan_voxels_in_the_head_leave_no_holes(server, folder, scan, plain):
    lost = np.random.default_rng(0).random(scan.shape) < 0.01
    assert (lost & LESION).sum() > 10
    write(folder / "studies/nan/flair.nii", np.where(lost, np.nan, scan), GRID.affine)
    label = segmented(server, "nan")
    assert dice(label, plain) > 0.98
    assert label[lost & LESION].mean() > 0.9


def test_a_4d_file_is_one_case_and_each_sequence_can_be_viewed(server, folder, scan):
    channels = {"t2": scan * 2, "flair": scan}
    write(folder / "studies/4d/scan.nii", np.stack(list(channels.values()), -1), GRID.affine)
    description = {"channel_names": dict(enumerate(channels))}
    (folder / "studies/4d/dataset.json").write_text(json.dumps(description))
    reply = server.infer("ellipse", "4d", output="json", ellipses=[ELLIPSE])
    assert reply.json()["sequences"] == ["flair", "t2"]
    for sequence, voxels in channels.items():
        shown = server.http.get("/datastore/image", params={"image": f"4d@{sequence}"})
        assert np.array_equal(read(shown)[0], voxels)
        about = server.http.get("/datastore/image/info", params={"image": f"4d@{sequence}"})
        assert about.json()["checksum"] == f"SHA256:{hashlib.sha256(shown.content).hexdigest()}"


def test_no_address_is_taken_from_a_request(server, plain):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/scan.nii.gz"
        assert server.infer("ellipse", url, ellipses=[ELLIPSE]).status_code == 404
        assert server.http.get(f"/proxy/dicom/wado/{url}").status_code == 404
        named = dict.fromkeys(("image", "url", "studies", "model_path", "result_file"), url)
        reply = server.infer("ellipse", CASE, ellipses=[ELLIPSE], network="none", **named)
        assert np.array_equal(read(reply)[0], plain)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_all_of_that_and_training_contacted_no_host(server, folder):
    assert server.train(steps=1)["status"] == "DONE"
    assert set((folder / "network.log").read_text().split()) == {"socket.bind"}
