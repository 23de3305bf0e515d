"""From raw scans to cases and labels. All the raw scans here are simulated."""

import json
import shutil
import sys
import time

import numpy as np
import pydicom
import pytest
from scipy import ndimage

import gliomark
from benchmarks import data
from benchmarks.dicom_files import BIRTH_DATE, write_series
from benchmarks.prepare import dice, measure
from benchmarks.raw_scans import simulate_raw, with_scalp
from benchmarks.server import running
from gliomark.cases.case import read_scans
from gliomark.cases.geometry import Grid
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import find_cases
from gliomark.cli.main import main
from gliomark.errors import UnpreparedError
from gliomark.preparation.bias import without_bias
from gliomark.preparation.origin import origin_of
from tests.files import read, write

FLAIR, T1CE = Sequence.FLAIR, Sequence.T1CE


@pytest.fixture
def command(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gliomark", *map(str, arguments)])
        main()

    return run


@pytest.fixture(scope="module")
def clean(demo):
    return read_scans(find_cases(demo / "studies")["demo-1"], [FLAIR, T1CE])


@pytest.fixture(scope="module")
def raw(clean):
    return simulate_raw(clean, 1)


@pytest.fixture(scope="module")
def truth(demo):
    return gliomark.load_label(demo / "labels/demo-1.nii.gz")


@pytest.fixture(scope="module")
def ellipse(demo):
    return gliomark.load_ellipses(demo / "marks/demo-1/ellipses.json")[0]


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, raw):
    """A patient with a lost slice, and one with two FLAIRs. Folders bear the patient's name."""
    root = tmp_path_factory.mktemp("hospital")
    folder = root / "raw" / f"Quillfeather_{BIRTH_DATE}"
    flair, t1ce = ((raw[s].voxels, raw[s].grid.affine) for s in (FLAIR, T1CE))
    write_series(folder, flair[0][..., :12], flair[1], "FLAIR", patient="A")[6].unlink()
    write_series(folder, *flair, "FLAIR", patient="B", SeriesNumber=2)
    write_series(folder, flair[0][..., :12], flair[1], "FLAIR", patient="B", SeriesNumber=3)
    write_series(folder, *t1ce, "T1 post", patient="B", SeriesNumber=4, enhanced=True)
    before = {path: path.stat().st_mtime_ns for path in (root / "raw").rglob("*")}
    outcomes = gliomark.prepare(root / "raw", root / "studies", choose="flair=2")
    assert before == {path: path.stat().st_mtime_ns for path in (root / "raw").rglob("*")}
    return root, outcomes


def save(folder, scans):
    for sequence, (voxels, grid) in scans.items():
        write(folder / f"{sequence}.nii", voxels.astype(np.float32), grid.affine)
    return folder


def test_a_real_case_made_raw_gives_the_clean_cases_label(tmp_path, real_data):
    """One training case. The benchmark has all 19, some of which miss the last target."""
    row = measure(data.split()["train"][0], tmp_path, None)
    assert row["error_mm"] < 1
    assert row["tumour_kept"] >= 0.99
    assert row["brain_dice"] > 0.93
    assert row["none_raw"] > row["none_clean"] - 0.03


def test_a_bad_patient_does_not_stop_the_next(hospital):
    root, (bad, good) = hospital
    assert (bad.status, good.status) == ("failed", "prepared")
    assert "a file may be missing" in bad.problem
    assert [path.name for path in (root / "studies").iterdir()] == [good.case]
    assert (root / "studies" / good.case / "check.png").read_bytes().startswith(b"\x89PNG")
    case = gliomark.load_case(root / "studies")
    assert (case.patient, case.sequences) == ("sub-B", [FLAIR, T1CE])
    assert (case.grid.shape, *case.grid.spacing) == ((197, 233, 189), 1, 1, 1)


def test_a_second_run_keeps_the_work_and_the_choice_and_tells_no_name(hospital, command, capsys):
    root, (_, good) = hospital
    record = root / "studies" / good.case / "preparation.json"
    written = record.stat().st_mtime_ns
    with pytest.raises(SystemExit, match="1 of 2 cases could not"):
        command("prepare", root / "raw", "-o", root / "studies")
    command("prepare", root / "raw")
    shown = "".join(capsys.readouterr())
    assert 'already prepared from FLAIR 2 "FLAIR"' in shown
    assert '4 "T1 post": t1ce' in shown
    assert record.stat().st_mtime_ns == written
    for secret in ("quill", "ottoline", BIRTH_DATE):
        assert secret not in (shown + record.read_text()).lower()


def test_nothing_but_a_prepared_case_is_overwritten(hospital, tmp_path):
    root, (_, good) = hospital
    with pytest.raises(gliomark.InputError, match="never written to"):
        gliomark.prepare(root / "raw", root / "raw/out")
    write(tmp_path / good.case / "flair.nii.gz", np.zeros((2, 2, 2)), np.eye(4))
    assert "were not prepared" in gliomark.prepare(root / "raw", tmp_path)[0].problem


def test_a_label_returns_to_the_original_slices(hospital, raw, truth):
    (files,) = find_cases(hospital[0] / "studies").values()
    origin = origin_of(files)
    headers = [pydicom.dcmread(path) for path in origin.dicom_files()]
    assert [h.InstanceNumber for h in headers] == list(range(1, raw[FLAIR].grid.shape[2] + 1))
    restored = origin.restore(gliomark.segment(hospital[0] / "studies").label)
    np.testing.assert_allclose(restored.grid.affine, raw[FLAIR].grid.affine, atol=1e-3)
    assert dice(restored, raw[FLAIR].movement, truth) > 0.8


def test_marks_on_another_sequence_go_through_its_transform(
    hospital, raw, truth, ellipse, command, tmp_path
):
    marks, output = tmp_path / "marks.json", tmp_path / "label.nii.gz"
    marks.write_text(json.dumps({"ellipses": [ellipse.moved(raw[T1CE].movement).to_json()]}))
    command("segment", hospital[0] / "studies", "--on", "t1ce", "--ellipses", marks, "-o", output)
    np.testing.assert_allclose(read(output)[1], raw[T1CE].grid.affine, atol=1e-3)
    assert dice(gliomark.load_label(output), raw[T1CE].movement, truth) > 0.9


def test_segment_takes_dicom(raw, truth, ellipse, command, tmp_path):
    scan, marks = raw[FLAIR], tmp_path / "marks.json"
    write_series(tmp_path / "raw", scan.voxels, scan.grid.affine, "FLAIR")
    marks.write_text(json.dumps({"ellipses": [ellipse.moved(scan.movement).to_json()]}))
    command("segment", tmp_path / "raw", "--ellipses", marks, "-o", tmp_path / "label.nrrd")
    label = gliomark.load_label(tmp_path / "label.nrrd")
    assert label.grid.has_same_voxels(scan.grid)
    assert dice(label, scan.movement, truth) > 0.85


def test_shifted_scans_are_refused_or_registered_with_their_strokes(clean, demo, truth, tmp_path):
    voxels, grid = clean[T1CE]
    folder = save(tmp_path / "case", clean | {T1CE: (np.roll(voxels, 5, 1), grid)})
    with pytest.raises(UnpreparedError, match="FLAIR and T1ce don't line up"):
        gliomark.load_case(folder)
    label = gliomark.segment(folder, scribbles=demo / "marks/demo-1/scribbles.nii.gz").label
    assert label.grid.has_same_voxels(grid)
    ours, theirs = label.codes == 3, truth.codes == 3
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.85


def test_a_label_beside_raw_scans_moves_with_them(clean, demo, truth, tmp_path):
    voxels, grid = clean[FLAIR]
    save(tmp_path / "raw/P1", {FLAIR: ((voxels - 300.0) / 200, grid)})
    shutil.copy(demo / "labels/demo-1.nii.gz", tmp_path / "raw/P1/seg.nii.gz")
    gliomark.prepare(tmp_path / "raw", tmp_path / "studies")
    label = gliomark.load_label(tmp_path / "studies/P1/seg.nii.gz")
    assert label.volumes_ml() == pytest.approx(truth.volumes_ml(), rel=0.03)
    flair = read(tmp_path / "studies/P1/flair.nii.gz")[0]
    assert np.median(flair[label.codes == 2]) > 1.5 * np.median(flair[flair > 0])


def test_a_skull_is_refused_and_thick_slices_are_not(clean, tmp_path):
    with pytest.raises(UnpreparedError, match=r"show a skull.*gliomark prepare"):
        gliomark.load_case(save(tmp_path / "head", with_scalp(clean)))
    box = np.s_[:, :, ::6]
    thick = {sequence: (voxels[box], grid.crop(box)) for sequence, (voxels, grid) in clean.items()}
    assert gliomark.load_case(save(tmp_path / "thick", thick)).sequences == [FLAIR, T1CE]


def test_a_bias_field_is_removed(clean):
    voxels, grid = clean[T1CE]
    brain = ndimage.binary_erosion(voxels > 0)
    field = np.exp(np.linspace(-0.3, 0.3, grid.shape[1]))[:, None]
    left = without_bias(voxels * field, brain, Grid(grid.shape, np.eye(4)))[brain] / voxels[brain]
    assert np.log(left).std() < 0.3 * np.log(np.broadcast_to(field, grid.shape)[brain]).std()


def test_serve_prepares_dicom_in_the_background(hospital, tmp_path):
    root, (bad, good) = hospital
    arguments = ["--studies", root / "raw", "--workspace", tmp_path, "--choose", "flair=2"]
    with running("serve", *arguments, "--choose", "t1ce=none") as server:
        for _ in range(1200):
            reply = server.infer("auto", good.case)
            if reply.is_success or "waiting to be prepared" not in reply.json()["detail"]:
                break
            time.sleep(0.5)
        assert np.count_nonzero(read(reply)[0]) > 10_000
        refusal = server.infer("auto", bad.case)
        assert "a file may be missing" in refusal.json()["detail"]
