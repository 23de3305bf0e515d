import json

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from gliomark import InputError, load_case
from gliomark.cases.sequences import split_sequence
from gliomark.cases.studies import find_cases, find_labels
from gliomark.marks.label_files import read_supplied_label
from tests.files import SEQUENCES, read, reoriented, rewrite_case, write


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(root):
    return {
        name: {s.value: source.path.name for s, source in files.scans.items()}
        for name, files in find_cases(root).items()
    }


@pytest.mark.parametrize(
    ("stem", "case", "sequence"),
    [
        ("FLAIR", "", "flair"),
        ("P1_T2_FLAIR", "P1", "flair"),
        ("T2-FLAIR", "", "flair"),
        ("BraTS-GLI-00001-000-t2f", "BraTS-GLI-00001-000", "flair"),
        ("BraTS-GLI-00001-000-t1c", "BraTS-GLI-00001-000", "t1ce"),
        ("BraTS-GLI-00001-000-t1n", "BraTS-GLI-00001-000", "t1"),
        ("a-t2w", "a", "t2"),
        ("T1_patient_T1Gd", "T1_patient", "t1ce"),
        ("a_T1_post", "a", "t1ce"),
        ("a T1+C", "a", "t1ce"),
        ("sub-01_ce-gd_run-1_T1w", "sub-01", "t1ce"),
        ("sub-01_space-mni_T1w", "sub-01_space-mni", "t1"),
    ],
)
def test_sequence_names(stem, case, sequence):
    assert split_sequence(stem) == (case, sequence)


@pytest.mark.parametrize("stem", ["flair_mask", "a_t2star", "part1", "a_adc"])
def test_other_images_are_no_sequence(stem):
    assert split_sequence(stem) is None


def test_folders_links_and_hidden_files(tmp_path):
    studies = touch(
        tmp_path / "s",
        "Zoë 1/FLAIR.NII.GZ",
        "Zoë 1/._FLAIR.nii.gz",
        "__MACOSX/a/t1.nii",
        ".old/t1.nii",
        "Zoë 1/adc.nii",
    )
    (studies / "linked").symlink_to(touch(tmp_path / "elsewhere", "x_t1ce.nrrd", "x_seg.nii"))
    (studies / "loop").symlink_to(studies)
    assert found(studies) == {"Zoë 1": {"flair": "FLAIR.NII.GZ"}, "linked": {"t1ce": "x_t1ce.nrrd"}}
    assert [path.name for path in find_cases(studies)["linked"].labels] == ["x_seg.nii"]


def test_flat_files(tmp_path):
    touch(tmp_path, "a_1_flair.nii", "a_1_T1Gd.nii", "a_1_adc.nii", "b_t2.nii.gz", "b_seg.nii.gz")
    assert found(tmp_path) == {
        "a_1": {"flair": "a_1_flair.nii", "t1ce": "a_1_T1Gd.nii"},
        "b": {"t2": "b_t2.nii.gz"},
    }


def test_visits_share_a_patient(tmp_path):
    touch(
        tmp_path,
        "sub-7/ses-a/anat/sub-7_ses-a_FLAIR.nii.gz",
        "sub-7/ses-a/dwi/sub-7_ses-a_dwi.nii.gz",
        "sub-7/ses-b/anat/sub-7_ses-b_ce-gd_T1w.nii.gz",
        "derivatives/sub-7/sub-7_ses-a_FLAIR.nii.gz",
        "BraTS-GLI-00005-001/BraTS-GLI-00005-001-t2f.nii.gz",
        "BraTS2021_00005/t1.nii",
    )
    cases = find_cases(tmp_path)
    assert not any(files.problem for files in cases.values())
    assert {name: files.patient for name, files in cases.items()} == {
        "sub-7_ses-a": "sub-7",
        "sub-7_ses-b": "sub-7",
        "BraTS-GLI-00005-001": "BraTS-GLI-00005",
        "BraTS2021_00005": "BraTS2021_00005",
    }


def test_a_case_has_one_id_however_it_is_opened(tmp_path, demo):
    write(tmp_path / "patient 7/scan_flair.nii", *read(demo / "studies/demo-1/flair.nii.gz"))
    touch(tmp_path, "patient 7.nii.gz")
    assert load_case(tmp_path / "patient 7").id == load_case(tmp_path).id == "patient 7"


def test_results_named_after_bids_visits_keep_their_ids(tmp_path):
    touch(tmp_path, "sub-7_ses-a.nii.gz", "sub-7_ses-b.nii.gz")
    assert list(find_labels(tmp_path)) == ["sub-7_ses-a", "sub-7_ses-b"]


def test_an_ambiguous_case_says_why_and_the_rest_work(tmp_path):
    cases = find_cases(
        touch(tmp_path, "a/flair.nii", "a/old_flair.nii", "b/t2.nii", "stack.nii.gz")
    )
    assert "two FLAIR scans, flair.nii and old_flair.nii" in cases["a"].problem
    assert "dataset.json" in cases["stack"].problem
    assert cases["b"].problem is None


@pytest.mark.parametrize("style", ["decathlon", "nnunet", "regions"])
def test_datasets_give_channels_and_label_names(tmp_path, demo, phantom, style):
    scans = {
        s: read(demo / "studies/demo-1" / f"{s}.nii.gz")[0] for s in ("t2", "t1ce", "t1", "flair")
    }
    truth, affine = read(demo / "labels/demo-1.nii.gz")
    channels = dict(enumerate(["T2w", "t1gd", "T1w", " FLAIR "]))
    if style == "decathlon":
        labels = {
            "0": "background",
            "1": "edema",
            "2": "non-enhancing tumor",
            "3": "enhancing tumour",
        }
        description = {"modality": channels, "labels": labels}
        write(tmp_path / "imagesTr/BRATS_0001.nii", np.stack(list(scans.values()), -1), affine)
    else:
        labels = {"background": 0, "edema": 1, "necrosis": 2, "enhancing": 3}
        regions = {
            "background": 0,
            "whole tumor": [1, 2, 3],
            "tumor core": [2, 3],
            "enhancing tumor": [3],
        }
        description = {
            "channel_names": channels,
            "labels": labels if style == "nnunet" else regions,
        }
        for number, scan in enumerate(scans.values()):
            write(tmp_path / f"imagesTr/BRATS_0001_000{number}.nii", scan, affine)
    write(tmp_path / "labelsTr/BRATS_0001.nii", np.array([0, 2, 1, 3], np.uint8)[truth], affine)
    (tmp_path / "dataset.json").write_text(json.dumps(description), "utf-8-sig")

    assert np.array_equal(load_case(tmp_path).image, phantom.image)
    assert np.array_equal(load_case(tmp_path / "imagesTr").image, phantom.image)
    assert np.array_equal(read_supplied_label(find_cases(tmp_path)["BRATS_0001"]).voxels, truth)


CHANGES = {
    "unit scale": lambda a, m: ((a / a.max()).astype(np.float32), m),
    "times 1000": lambda a, m: (a.astype(np.int32) * 1000, m),
    "z-scored whole": lambda a, m: (((a - a.mean()) / a.std()).astype(np.float32), m),
    "z-scored head": lambda a, m: (
        np.where(a != 0, (a - a[a != 0].mean()) / 90, 0).astype(np.float32),
        m,
    ),
    "NaN outside": lambda a, m: (np.where(a != 0, a, np.nan).astype(np.float32), m),
    "4D of one volume": lambda a, m: (a[..., None], m),
    "reoriented": reoriented,
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_way_a_scan_is_stored_changes_nothing(tmp_path, demo, phantom, change):
    case = load_case(rewrite_case(demo / "studies/demo-1", tmp_path, CHANGES[change]))
    assert np.allclose(case.working.affine, phantom.working.affine)
    assert np.array_equal(case.head, phantom.head)
    assert np.abs(case.image - phantom.image).max() < 0.01


def test_nrrd_sequences(tmp_path, demo, phantom):
    for sequence in SEQUENCES:
        sitk.WriteImage(
            sitk.ReadImage(demo / f"studies/demo-1/{sequence}.nii.gz"),
            tmp_path / f"{sequence}.nrrd",
        )
    assert np.array_equal(load_case(tmp_path).image, phantom.image)


def test_noisy_air_is_not_head(tmp_path, demo, phantom):
    def noisy(array, affine):
        return array + np.random.default_rng(0).rayleigh(15, array.shape).astype(np.float32), affine

    case = load_case(rewrite_case(demo / "studies/demo-1", tmp_path, noisy, ["flair"]))
    assert case.head.sum() == pytest.approx(phantom.head.sum(), rel=0.08)


def test_sequences_that_do_not_line_up_are_refused_with_both_grids(tmp_path, demo):
    array, affine = read(demo / "studies/demo-1/flair.nii.gz")
    write(tmp_path / "flair.nii", array, affine)
    write(tmp_path / "t1ce.nii", array[2:], affine)
    with pytest.raises(InputError, match=r"FLAIR is 144×176×128 .* but T1ce is 142×176×128"):
        load_case(tmp_path)


def test_a_blank_scan_is_named(tmp_path):
    write(tmp_path / "flair.nii", np.zeros((40, 40, 40), np.int16), np.eye(4))
    with pytest.raises(InputError, match=r"flair\.nii is blank"):
        load_case(tmp_path)
