import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

import gliomark
from benchmarks.server import free_port
from gliomark.workspace.accounts import Accounts
from tests.access import PASSWORD
from tests.files import dice, read_as_slicer

ROOT = Path(__file__).parents[1]


def run(*arguments, cwd=None):
    command = [sys.executable, "-m", "gliomark", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)


def test_help_does_not_load_the_heavy_libraries():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gliomark", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "segment" in imports.stdout
    assert "numpy" not in imports.stderr


def test_the_library_does_not_import_the_server():
    modules = "import sys, gliomark.cli.train, gliomark.training.auto"
    check = modules + "; sys.exit('fastapi' in sys.modules or 'monailabel' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_segment_from_slicer_files_then_evaluate(tmp_path, real, real_data):
    lines = real_data / "slicer/ellipse_axial_lines"
    marks = [
        "--ellipses",
        lines / "long_axis.mrk.json",
        "--ellipses",
        lines / "short_axis.mrk.json",
    ]
    marks += ["--scribbles", real_data / "slicer/scribbles_overlap.seg.nrrd"]
    done = run(
        "segment", real.folder, *marks, "--model=none", "-o", f"out/{real.id}.nrrd", cwd=tmp_path
    )
    assert "enhancing_tumor" in done.stdout, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["out"]

    scores = json.loads(run("evaluate", tmp_path / "out", real_data / "brats", "--json").stdout)[
        "cases"
    ][real.id]
    assert scores["WT"] == pytest.approx(
        dice(read_as_slicer(tmp_path / f"out/{real.id}.nrrd")[0], real.truth.voxels)
    )
    assert min(scores.values()) > 0.8
    assert (
        f"{scores['ET']:.3f}"
        in run("evaluate", tmp_path / f"out/{real.id}.nrrd", real.folder).stdout
    )


def test_train_on_seg_files_then_segment_a_folder(tmp_path, demo):
    for name in ("demo-1", "demo-2", "demo-3"):
        shutil.copytree(demo / "studies" / name, tmp_path / "labelled" / name)
        shutil.copy(demo / f"labels/{name}.nii.gz", tmp_path / "labelled" / name / "seg.nii.gz")
    for name in ("demo-5", "demo-6"):
        shutil.copytree(demo / "studies" / name, tmp_path / "new" / name)
    for folder in ("labelled", "new"):
        shutil.copytree(tmp_path / "labelled/demo-1", tmp_path / folder / "broken")
        (tmp_path / folder / "broken/t1.nii.gz").write_text("?")

    options = ["--option", "steps=70", "--start", "scratch"]
    trained = run("train", "--studies", "labelled", *options, cwd=tmp_path)
    assert "auto-1, trained on 3 cases, is kept but not served" in trained.stdout, trained.stderr
    assert "too few cases" in trained.stdout
    assert "gliomark models --serve auto-1" in trained.stdout
    listed = run("models", "--serve", "auto-1", cwd=tmp_path).stdout.splitlines()
    assert [line[:9] for line in listed] == ["  starter", "* auto-1 "]
    assert "Left out broken: t1.nii.gz" in trained.stdout
    assert "100%" in trained.stderr

    segmented = run("segment", "new", "-o", "out", cwd=tmp_path)
    assert "1 of 3 cases could not be segmented" in segmented.stderr
    assert "auto-1" in segmented.stdout
    report = gliomark.evaluate(tmp_path / "out", demo / "labels")
    assert list(report["cases"]) == ["demo-5", "demo-6"]
    assert report["mean"]["WT"] > 0.6


def test_segment_never_overwrites_a_scan(tmp_path, demo):
    scan = shutil.copytree(demo / "studies/demo-1", tmp_path / "case") / "flair.nii.gz"
    before = scan.read_bytes()
    done = run(
        "segment", scan.parent, "--ellipses", demo / "marks/demo-1/ellipses.json", "-o", scan
    )
    assert (done.returncode, scan.read_bytes()) == (1, before)
    assert "never overwritten" in done.stderr


def test_serve_refuses_to_listen_beyond_loopback(tmp_path, demo):
    done = run("serve", "--studies", demo / "studies", "--host", "0.0.0.0", cwd=tmp_path)
    assert done.returncode == 1
    assert "ssh -L" in done.stderr


def test_simulate_writes_every_round_and_a_plot(tmp_path, demo):
    for number in range(1, 5):
        folder = shutil.copytree(demo / f"studies/demo-{number}", tmp_path / f"cases/demo-{number}")
        shutil.copy(demo / f"labels/demo-{number}.nii.gz", folder / "seg.nii.gz")
    plan = ["--marks", "scribbles", "--rounds", 1, "--batch", 1, "--steps", 2, "--test", "demo-4"]
    done = run("simulate", "cases", "-o", "plan", *plan, "--effort", "scribbles=3", cwd=tmp_path)
    assert "informative − random" in done.stdout, done.stderr
    rows = list(csv.DictReader((tmp_path / "plan/simulation.csv").read_text().splitlines()))
    assert [(row["strategy"], float(row["minutes"])) for row in rows] == [
        (strategy, minutes) for strategy in ("informative", "random") for minutes in (0, 3)
    ]
    starter = gliomark.segment(demo / "studies/demo-4").label
    expected = gliomark.evaluate(starter, demo / "labels/demo-4.nii.gz")["mean"]["WT"]
    assert float(rows[0]["WT"]) == pytest.approx(expected, abs=0.002)
    assert (tmp_path / "plan/simulation.png").read_bytes().startswith(b"\x89PNG")


def test_monai_labels_own_launcher_starts_the_app_with_its_guards(tmp_path, demo):
    port = str(free_port())
    # The launcher makes folders in the app's own.
    app = shutil.copytree(ROOT / "apps/gliomark", tmp_path / "app")
    command = [
        sys.executable,
        "-m",
        "monailabel.main",
        "start_server",
        "--app",
        app,
        "--studies",
        demo / "studies",
    ]
    command += [
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--uvicorn_app",
        "gliomark.server.launcher:app",
    ]
    with (
        subprocess.Popen(command, cwd=tmp_path) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                try:
                    reply = client.get("/info/")
                    break
                except httpx.ConnectError:
                    time.sleep(0.2)
            assert process.poll() is None
            assert reply.json()["name"] == "gliomark"
            for foreign in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
                assert client.get("/info/", headers=foreign).status_code == 403
            Accounts(tmp_path / "gliomark-workspace").add("ann", PASSWORD)
            assert client.get("/info/").status_code == 401
            form = {"username": "ann", "password": PASSWORD}
            assert "over TLS" in client.post("/auth/token", data=form, headers=foreign).text
            client.post("/auth/token", data=form).raise_for_status()
            assert client.get("/info/").status_code == 200
        finally:
            process.terminate()
