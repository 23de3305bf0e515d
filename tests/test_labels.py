import json

import numpy as np
import pytest

from gliomark import InputError, Region, evaluate, load_label
from gliomark.cases.geometry import Grid
from gliomark.cases.images import Image, read_image
from gliomark.marks.label_files import decode_label, decode_scribbles
from tests.files import read, reoriented, write


def image(*values, dtype=np.int16):
    array = np.array([0, *values], dtype).reshape(-1, 1, 1, 1)
    return Image(array, Grid(array.shape[:3], np.eye(4)))


def codes(label):
    return label.codes.ravel()[1:].tolist()


@pytest.mark.parametrize("name", ["full", "cropped", "overlap"])
def test_slicer_scribbles(real, real_data, name):
    name = f"scribbles_{name}.seg.nrrd"
    truth = json.loads((real_data / "slicer/truth.json").read_text())["files"][name]["segments"]
    strokes, current = decode_scribbles(read_image(real_data / "slicer" / name))
    assert np.array_equal(strokes.paint(real.case.grid), real.scribbles.paint(real.case.grid))
    for key, value in strokes.names.items():
        points = strokes.points[strokes.regions == value]
        assert len(points) == truth[key]["voxels"]
        assert np.allclose(points.mean(0), truth[key]["centroid_ras"], atol=1e-3)
    if "edema" in truth:
        assert np.array_equal(current.codes, 2 * (real.truth.codes == Region.EDEMA))
    else:
        assert current is None


def test_slicer_label_with_reordered_segments(real, real_data):
    assert np.array_equal(
        load_label(real_data / "slicer/dense_reordered.seg.nrrd").voxels, real.truth.voxels
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [((1, 2, 3), [1, 2, 3]), ((1, 2, 4), [1, 2, 3]), ((2,), [2]), ((1,), [11])],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_values_without_names(values, expected, dtype):
    assert codes(decode_label(image(*values, dtype=dtype))) == expected


def test_a_mask_is_named_whole_tumour_in_its_file(tmp_path):
    decode_label(image(1)).save(tmp_path / "a.nrrd")
    assert [segment.name for segment in read_image(tmp_path / "a.nrrd").segments] == ["whole_tumor"]
    assert load_label(tmp_path / "a.nrrd").names == {"whole_tumor": 1}


def test_names_win_over_values_in_any_letter_case():
    info = [
        {"name": "Enhancing Tumour", "id": 1},
        {"name": "EDEMA", "id": 7},
        {"name": "Segment_9", "id": 3},
    ]
    assert codes(decode_label(image(1, 7), label_info=info)) == [3, 2]


def test_the_plugins_idx_counts_segments_that_its_file_skips():
    info = [
        {"name": "necrotic_core", "idx": 1},
        {"name": "edema", "idx": 3},
        {"name": "enhancing_tumor", "idx": 4},
    ]
    assert codes(decode_label(image(1, 2, 3), label_info=info)) == [1, 2, 3]
    assert codes(decode_label(image(1, 3, 4), label_info=info)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("values", "info", "cause"),
    [
        ((3, 4), None, "resection cavity"),
        ((1, 5), None, "value 5"),
        ((0.5,), None, "fractions"),
        ((1,), [{"name": "spleen", "id": 1}], "'spleen'"),
        ((1, 2), [{"name": "edema", "id": 1}], "value 2"),
        ((1,), [{"name": "edema_scribbles", "id": 1}], "only scribbles"),
        ((1,), "edema", "label_info"),
    ],
)
def test_bad_labels_name_the_cause(values, info, cause):
    with pytest.raises(InputError, match=cause):
        decode_label(image(*values, dtype=float), label_info=info)


def test_unnamed_strokes_are_1_2_3_and_10():
    assert decode_scribbles(image(1, 2, 3, 10))[0].regions.tolist() == [1, 2, 3, 10]
    with pytest.raises(InputError, match="value 4"):
        decode_scribbles(image(1, 4))


def test_each_connected_stroke_is_a_marker():
    assert len(set(decode_scribbles(image(2, 2, 0, 2, 3))[0].markers)) == 3


def test_dice_by_region():
    scores = evaluate(decode_label(image(1, 2, 3, 3, 0)), decode_label(image(1, 1, 4, 0, 2)))[
        "mean"
    ]
    assert scores == pytest.approx({"WT": 6 / 8, "TC": 4 / 6, "ET": 2 / 3})
    assert evaluate(decode_label(image(2)), decode_label(image(2)))["mean"] == {
        "WT": 1,
        "TC": 1,
        "ET": 1,
    }
    assert evaluate(decode_label(image(1)), decode_label(image(2)))["mean"] == {
        "WT": 1,
        "TC": None,
        "ET": None,
    }


def test_evaluation_matches_folders_by_id_and_voxels_by_position(tmp_path, demo):
    write(tmp_path / "demo-1.nii", *reoriented(*read(demo / "labels/demo-1.nii.gz")))
    report = evaluate(tmp_path, demo / "labels")
    assert report["cases"] == {"demo-1": {"WT": 1, "TC": 1, "ET": 1}}
    assert len(report["without_result"]) == 5
