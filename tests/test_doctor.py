import json
import shutil

import numpy as np
import pytest
import torch

import gliomark
from benchmarks.dicom_files import write_series
from gliomark.cli.main import main
from tests.files import read, rewrite_case, write


@pytest.fixture(autouse=True)
def away_from_any_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def doctor(capsys, *arguments):
    with pytest.raises(SystemExit) as end:
        main(["doctor", *map(str, arguments)])
    return end.value.code, capsys.readouterr().out


def test_sound_studies_have_no_problem(capsys, small):
    failed, printed = doctor(capsys, "--studies", small)
    assert not failed
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert lines[0].startswith(f"device {'cuda' if torch.cuda.is_available() else 'cpu'}")
    assert {"cases 2", f"numpy {np.__version__}", "Problems: none"} <= set(lines)


def test_every_problem_is_named_and_nothing_is_written(capsys, tmp_path, small):
    studies, workspace = tmp_path / "studies", gliomark.Workspace(tmp_path / "workspace")
    names = ("a-good", "copy", "corrupt", "doubled", "gone", "grids", "moved", "unnamed")
    for name in names:
        shutil.copytree(small / "small-1", studies / name)
    for name in ("gone", "moved"):
        label = gliomark.load_label(studies / name / "seg.nii.gz")
        workspace.save_label(gliomark.load_case(studies / name), label)
        shutil.rmtree(studies / name)
    moved = rewrite_case(small / "small-2", studies / "moved", lambda a, m: (np.roll(a, 3, 0), m))
    (moved / "t1ce.nii").unlink()
    for file in ("t1.nii.gz", "t2.nii.gz", "seg.nii.gz"):
        (studies / "corrupt" / file).write_text("?")
    shutil.copy(studies / "doubled/t1ce.nii.gz", studies / "doubled/t1c.nii.gz")
    voxels, affine = read(studies / "grids/t2.nii.gz")
    write(studies / "grids/t2.nii.gz", voxels[2:], affine)
    for number, path in enumerate(list((studies / "unnamed").iterdir())):
        path.rename(path.with_name(f"scan{number}.nii.gz"))
    (studies / "link").symlink_to(tmp_path / "unmounted")
    (studies / "empty").mkdir()
    before = sorted(tmp_path.rglob("*"))

    failed, printed = doctor(capsys, "--studies", studies, "--workspace", workspace.path, "--json")
    report = json.loads(printed)
    found = [finding for finding in report["problems"] if "GB free" not in finding["text"]]
    expected = [
        ("copy", "same as those of a-good"),
        *(("corrupt", name) for name in ("t1.nii.gz", "t2.nii.gz", "seg.nii.gz")),
        ("doubled", "two T1ce"),
        ("gone", "no scans"),
        ("grids", "46×59×43"),
        ("link", "does not exist"),
        ("moved", "another size or position"),
        ("unnamed", "which sequence"),
    ]
    for subject, words in expected:
        assert any(f["subject"] == subject and words in f["text"] for f in found), (subject, found)
    assert (failed, len(found)) == (True, len(expected))
    assert [note["subject"] for note in report["notes"]] == ["moved", "empty"]
    assert sorted(tmp_path.rglob("*")) == before


def test_dicom_with_a_missing_slice_or_two_candidates(capsys, tmp_path):
    voxels = np.random.default_rng(0).integers(0, 3000, (20, 20, 14))

    def series(patient, description):
        return write_series(tmp_path / patient, voxels, np.eye(4), description, patient=patient)

    series("Good", "FLAIR")
    series("Gap", "FLAIR")[6].unlink()
    series("Two", "FLAIR")
    series("Two", "FLAIR repeat")
    report = json.loads(doctor(capsys, "--studies", tmp_path, "--json")[1])
    found = {finding["subject"][4:7]: finding["text"] for finding in report["problems"]}
    assert (report["cases"], sorted(found)) == (3, ["Gap", "Two"])
    assert "a file may be missing" in found["Gap"]
    assert "--choose" in found["Two"]
