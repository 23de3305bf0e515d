import csv
import json
import re
import shutil

import nibabel as nib
import numpy as np
import pytest

import gliomark
from gliomark.cli.main import main
from gliomark.marks.weak import weak_labels
from tests.cohorts import annotate
from tests.files import dice, read, read_as_slicer, reoriented, write


@pytest.fixture(scope="module")
def work(demo, tmp_path_factory):
    """demo-1 is accepted, 2 has ellipses and 3 has scribbles."""
    workspace = gliomark.Workspace(tmp_path_factory.mktemp("work"))
    return annotate(workspace, demo, dense=[1], ellipses=[2], scribbles=[3])


@pytest.fixture
def small(tmp_path):
    """Writes a tiny case with a `seg` file into `tmp_path / "studies"`."""

    def add(name, sequences=("flair", "t1ce"), value=3):
        scan = np.pad(np.random.default_rng(0).uniform(50, 99, (30, 30, 10)), 2).astype("f4")
        for sequence in sequences:
            write(tmp_path / "studies" / name / f"{sequence}.nii", scan, np.eye(4))
        seg = np.pad(np.full((14, 14, 4), value, np.uint8), ((10, 10), (10, 10), (5, 5)))
        return write(tmp_path / "studies" / name / "seg.nii", seg, np.eye(4)).parents[1]

    return add


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_nifti_says_which_labels_were_accepted(tmp_path, demo, work):
    cases = ["demo-1", "demo-2", "demo-4"]
    record = gliomark.export(demo / "studies", work, "nifti", tmp_path, numbering=2021, cases=cases)
    assert record["left_out"] == ["demo-4"]
    saved = json.loads((tmp_path / "gliomark-nifti.json").read_text())["cases"]
    assert {name: case["accepted"] for name, case in saved.items()} == {
        "demo-1": "yes",
        "demo-2": "no",
    }
    truth, affine = read(demo / "labels/demo-1.nii.gz")
    voxels, found = read_as_slicer(tmp_path / "demo-1.nii.gz")
    assert np.array_equal(voxels, np.array([0, 1, 2, 4])[truth])
    assert np.allclose(found, affine)
    assert dice(read(tmp_path / "demo-2.nii.gz")[0], read(demo / "labels/demo-2.nii.gz")[0]) > 0.8
    assert b"accepted=no" in nib.load(tmp_path / "demo-2.nii.gz").header["descrip"].item()

    gliomark.export(demo / "studies", work, "nifti", tmp_path, include="accepted")
    assert {path.name for path in tmp_path.iterdir()} == {"demo-1.nii.gz", "gliomark-nifti.json"}
    assert np.array_equal(read(tmp_path / "demo-1.nii.gz")[0], truth)


def test_nnunet_ignores_what_nobody_marked(tmp_path, demo, work, phantom):
    record = gliomark.export(demo / "studies", work, "nnunet", tmp_path, sequences=["t2", "flair"])
    assert json.loads((tmp_path / "dataset.json").read_text()) == {
        "channel_names": {"0": "T2", "1": "FLAIR"},
        "labels": {
            "background": 0,
            "necrotic_core": 1,
            "edema": 2,
            "enhancing_tumor": 3,
            "ignore": 4,
        },
        "numTraining": 3,
        "file_ending": ".nii.gz",
        "accepted": {"demo-1": "yes", "demo-2": "no", "demo-3": "no"},
    }
    assert "1 of 3 cases show no tissues" in record["notes"][0]
    labels = {n: read(tmp_path / f"labelsTr/demo-{n}.nii.gz")[0] for n in (1, 2, 3)}
    assert np.array_equal(labels[1], read(demo / "labels/demo-1.nii.gz")[0])
    assert set(np.unique(labels[2])) == {0, 4}
    scan = read(tmp_path / "imagesTr/demo-3_0001.nii.gz")[0]
    assert np.array_equal(scan, read(demo / "studies/demo-3/flair.nii.gz")[0])
    strokes = read(demo / "marks/demo-3/scribbles.nii.gz")[0]
    assert np.array_equal(labels[3], np.where(strokes, strokes % 10, 4 * (scan != 0)))

    chosen = {"cases": ["demo-2", "demo-4"], "include": "all", "sequences": ["flair"]}
    gliomark.export(demo / "studies", work, "nnunet", tmp_path, **chosen)
    names = json.loads((tmp_path / "dataset.json").read_text())["labels"]
    assert names == {"background": 0, "whole_tumor": 1, "ignore": 2}
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")} == {
        "imagesTr/demo-2_0000.nii.gz",
        "imagesTs/demo-4_0000.nii.gz",
        "labelsTr/demo-2.nii.gz",
    }
    drawn = weak_labels(gliomark.load_ellipses(demo / "marks/demo-2/ellipses.json"), phantom.grid)
    head = read(tmp_path / "imagesTr/demo-2_0000.nii.gz")[0] != 0
    voxels = read(tmp_path / "labelsTr/demo-2.nii.gz")[0]
    assert np.array_equal(voxels[head], np.array([2, 1, 0])[drawn[head]])


def test_nnunet_channels_share_one_geometry_and_keep_no_header_text(tmp_path, small):
    studies = small("a")
    small("b", ["flair"])
    rewrite = nib.load(studies / "a/t1ce.nii")
    original = rewrite.get_fdata().copy()
    original[0, 0, 0] = np.nan
    image = nib.Nifti1Image(*reoriented(original, rewrite.affine))
    image.header["descrip"] = "Doe^Jane 19500101"
    nib.save(image, studies / "a/t1ce.nii")
    record = gliomark.export(studies, None, "nnunet", tmp_path / "out")
    assert "lacks T1ce" in record["failed"]["b"]
    found = nib.load(tmp_path / "out/imagesTr/a_0001.nii.gz")
    assert np.array_equal(found.get_fdata(), np.nan_to_num(original))
    assert b"Doe" not in found.to_bytes()
    assert "ignore" not in json.loads((tmp_path / "out/dataset.json").read_text())["labels"]


def test_tables_and_report_of_a_real_case(tmp_path, real):
    gliomark.export(real.folder.parent, None, "csv", tmp_path, cases=[real.id])
    (case,), lesions, foci = (table(tmp_path / f"{n}.csv") for n in ("cases", "lesions", "rano"))
    seg = read(real.folder / f"{real.id}_seg.nii.gz")[0]
    assert (case["case"], case["accepted"]) == (real.id, "unknown")
    for name, values in {"whole_tumor": [1, 2, 4], "edema": [2], "enhancing_tumor": [4]}.items():
        ml = np.isin(seg, values).sum() / 1000
        assert float(case[f"{name}_ml"]) == ml
        assert sum(float(row[f"{name}_ml"]) for row in lesions) == pytest.approx(ml, abs=0.1)
    enhancing = np.argwhere(seg[..., round(float(foci[0]["slice_s"]))] == 4)
    widest = np.linalg.norm(np.ptp(enhancing, axis=0))
    assert 10 < float(case["rano_short_mm"]) <= float(case["rano_long_mm"]) <= widest
    report = (tmp_path / f"reports/{real.id}.html").read_text()
    assert f"{case['rano_long_mm']} × {case['rano_short_mm']}" in report
    assert "not known to be accepted" in report
    assert len(re.findall('src="data:image/png', report)) == len(lesions) + 1


def test_names_stay_text_and_what_is_not_known_stays_blank(tmp_path, small):
    name = '=SUM(1,"2")<b>&'
    studies = small(name, value=1)
    small("no-contrast", ["flair"], value=2)
    small("no-tumour", value=0)
    gliomark.export(studies, None, "csv", tmp_path / "out")
    whole, plain, healthy = table(tmp_path / "out/cases.csv")
    assert (whole["case"], whole["whole_tumor_ml"], whole["edema_ml"]) == (f"'{name}", "0.784", "")
    assert (plain["edema_ml"], plain["enhancing_tumor_ml"]) == ("0.784", "")
    assert [row["rano_measurable_lesions"] for row in (whole, plain, healthy)] == ["", "", "0"]
    report = (tmp_path / f"out/reports/{name}.html").read_text()
    assert "&lt;b&gt;&amp;" in report
    assert "<b>" not in report


def test_an_export_never_destroys_files(tmp_path, small):
    studies, out = small("a"), tmp_path / "out"
    small("b")
    (studies / "b").rename(tmp_path / "elsewhere")
    (studies / "b").symlink_to(tmp_path / "elsewhere")
    workspace = gliomark.Workspace(tmp_path / "work")
    gliomark.export(studies, workspace, "nifti", out)
    (out / "b.nii.gz").write_text("corrected by its owner")
    (out / "reports").symlink_to(studies)
    before = contents(tmp_path)
    for kind, folder, cause in [
        ("nifti", studies / "out", "inside the studies folder"),
        ("nifti", tmp_path / "elsewhere", "inside a case's folder"),
        ("nifti", workspace.path, "inside the workspace"),
        ("nifti", out / "a.nii.gz", "is a file"),
        ("nifti", out, "b.nii.gz is in the way"),
        ("csv", out, "reports is in the way"),
    ]:
        with pytest.raises(gliomark.InputError, match=cause):
            gliomark.export(studies, workspace, kind, folder)
        assert contents(tmp_path) == before
    gliomark.export(studies, workspace, "nifti", out, cases=["a"])
    assert (out / "b.nii.gz").read_text() == "corrected by its owner"


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("png", {}, "format"),
        ("csv", {"numbering": 2021}, "option of the format nifti"),
        ("csv", {"cases": ["z"]}, "no case named z"),
        ("csv", {"include": "accepted"}, "No case has an accepted label"),
    ],
)
def test_bad_options_are_refused_by_cause(tmp_path, small, kind, options, cause):
    with pytest.raises(gliomark.InputError, match=cause):
        gliomark.export(small("a"), None, kind, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_command_goes_on_past_a_bad_case(tmp_path, small, monkeypatch, capsys, caplog):
    studies = small("a")
    (shutil.copytree(studies / "a", studies / "broken") / "flair.nii").write_text("?")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "sys.argv", ["gliomark", "export", "--studies", "studies", "--format", "nifti", "-o", "out"]
    )
    with pytest.raises(SystemExit, match="1 of 2 cases could not be exported"):
        main()
    assert "1  Supplied with the scans" in capsys.readouterr().out
    assert "broken: flair.nii is truncated" in caplog.text
    assert np.array_equal(read(tmp_path / "out/a.nii.gz")[0], read(studies / "a/seg.nii")[0])
