"""Two CPU processes under torchrun, on loopback."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import gliomark
from benchmarks.server import free_port
from gliomark.networks.starter import load_starter
from tests.cohorts import annotate


@pytest.fixture(scope="module")
def folder(tmp_path_factory, demo):
    """One case has ellipses, the other a label with tissues, and a third cannot be read."""
    folder = tmp_path_factory.mktemp("torchrun")
    for name in ("demo-1", "demo-2"):
        shutil.copytree(demo / "studies" / name, folder / "studies" / name)
    (folder / "studies/empty_flair.nii.gz").touch()
    annotate(gliomark.Workspace(folder / "workspace"), demo, ellipses=[1], dense=[2])
    port = free_port()
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    script = Path(__file__).with_name("distributed_script.py")
    subprocess.run(
        [*launcher, script, folder / "studies", folder / "workspace", folder],
        env=os.environ
        | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        check=True,
        timeout=900,
    )
    return folder


@pytest.fixture(scope="module")
def notes(folder):
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def test_they_train_one_model_each_on_its_own_cases(folder, notes):
    assert [one["read_for_auto"] for one in notes] == [["demo-1"], ["demo-2"]]
    models = gliomark.Workspace(folder / "workspace").models
    (record,) = models.history("auto")
    assert (record["train_cases"], record["processes"]) == (["demo-1", "demo-2"], 2)
    assert record["steps"] == {"patches": 3}
    stored, starter = (
        hashlib.sha256(model.encode()).hexdigest()
        for model in (models.load("auto", 1), load_starter())
    )
    assert notes[0]["weights"][0] == notes[1]["weights"][0] == stored != starter


def test_a_run_against_the_clock_with_fewer_cases_than_processes_ends_in_all(notes):
    assert notes[0]["record"] == notes[1]["record"]
    assert list(notes[0]["record"]["steps"]) == ["ellipses", "dense"]


def test_they_share_out_the_cases_to_segment_and_go_on_past_a_bad_one(folder, notes):
    written = [re.findall(r"(demo-\d)\.nii", (folder / f"{n}.txt").read_text()) for n in (0, 1)]
    assert written == [["demo-1"], ["demo-2"]]
    for name in ("demo-1", "demo-2"):
        assert gliomark.load_label(folder / f"labels/{name}.nii.gz").codes.any()
    assert all("1 of 3 cases could not be segmented" in one["exit"] for one in notes)
