import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gliomark import Ellipse, InputError, load_ellipses
from gliomark.cases.geometry import Grid, resample
from gliomark.marks.ellipse_files import decode_ellipses, encode_ellipses, parse_ellipses
from gliomark.marks.weak import weak_labels
from tests.files import reoriented

GRID = Grid((60, 60, 40), np.eye(4))
AXIAL = Ellipse([30, 30, 20], [[20, 0, 0], [0, 10, 0]])


def assert_same(found, expected, tolerance=0.01):
    assert np.allclose(found.center, expected.center, atol=tolerance)
    scale, height = expected.locate(found.outline())
    assert np.allclose(scale, 1, atol=tolerance)
    assert np.allclose(height, 0, atol=tolerance)


def markups(kind, *point_lists):
    points = [[{"position": list(point)} for point in points] for points in point_lists]
    return {
        "markups": [{"type": kind, "coordinateSystem": "RAS", "controlPoints": p} for p in points]
    }


@st.composite
def ellipses(draw):
    rotation = Rotation.from_rotvec(draw(st.tuples(*[st.floats(-3, 3)] * 3))).as_matrix()
    radii = draw(st.tuples(st.floats(3, 60), st.floats(3, 60)))
    return Ellipse(
        draw(st.tuples(*[st.floats(-200, 200)] * 3)), rotation[:2] * np.array(radii)[:, None]
    )


@pytest.mark.parametrize(
    ("path", "views"),
    [
        ("ellipse_curves_lps", [0, 1, 2]),
        ("ellipse_curves_ras", [0, 1, 2]),
        ("ellipse_axial_lines", [0]),
        ("ellipse_axial_4points.mrk.json", [0]),
    ],
)
def test_slicer_files(real, real_data, path, views):
    for found, view in zip(load_ellipses(real_data / "slicer" / path), views, strict=True):
        assert_same(found, real.ellipses[view])


def test_slicer_roi(real_data):
    truth = json.loads((real_data / "slicer/truth.json").read_text())["files"][
        "ellipse_roi.mrk.json"
    ]
    found = load_ellipses(real_data / "slicer/ellipse_roi.mrk.json")
    points = np.concatenate([ellipse.outline() for ellipse in found])
    assert len(found) == 3
    assert np.allclose(
        [points.min(0), points.max(0)], [truth["min_ras"], truth["max_ras"]], atol=0.01
    )


def test_a_rotated_roi_follows_the_columns_of_its_orientation():
    rotation = Rotation.from_euler("z", 30, degrees=True).as_matrix()
    roi = {
        "type": "ROI",
        "coordinateSystem": "RAS",
        "center": [1, 2, 3],
        "size": [40, 20, 0],
        "orientation": rotation.ravel().tolist(),
    }
    (found,) = parse_ellipses({"markups": [roi]})
    assert_same(found, Ellipse([1, 2, 3], [20 * rotation[:, 0], 10 * rotation[:, 1]]))


@given(ellipses(), st.integers(4, 30))
def test_any_ellipse_comes_back_from_its_outline(ellipse, count):
    assert_same(parse_ellipses(markups("ClosedCurve", ellipse.outline(count)))[0], ellipse)


@given(ellipses())
def test_any_ellipse_comes_back_from_its_axes_and_from_json(ellipse):
    ends = ellipse.outline(4)
    assert_same(parse_ellipses(markups("Line", ends[0::2], ends[1::2]))[0], ellipse)
    assert_same(decode_ellipses([("a", encode_ellipses([ellipse]))])[0], ellipse)


def test_an_unplaced_point_is_ignored():
    document = markups("ClosedCurve", AXIAL.outline(4))
    document["markups"][0]["controlPoints"].append({"position": "", "positionStatus": "undefined"})
    assert_same(parse_ellipses(document)[0], AXIAL)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_zip_from_a_mac_with_files_from_windows(encoding):
    stream, ends = io.BytesIO(), AXIAL.outline(4)
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(
            "m/long.MRK.JSON", json.dumps(markups("Line", ends[0::2])).encode(encoding)
        )
        archive.writestr("m/short.mrk.json", json.dumps(markups("Line", ends[1::2])))
        archive.writestr("__MACOSX/m/._short.mrk.json", b"\0\5")
    (found,) = decode_ellipses([("m.zip", stream.getvalue())])
    assert_same(found, AXIAL)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([{"center": [0, 0, 0], "semi_axes": [[9, 0, 0], [0, 0, 0]]}], "zero size"),
        ([{"center": [0, 0, 0], "semi_axes": [[9, 0, 0], [5, 0, 0]]}], "different directions"),
        ([{"center": [0, 0], "semi_axes": [[9, 0, 0], [0, 9, 0]]}], "center must be 3"),
        ([{"center": [0, 0, float("nan")], "semi_axes": [[9, 0, 0], [0, 9, 0]]}], "finite"),
        ({"circles": []}, "must be"),
        (markups("Line", [[0, 0, 0], [9, 0, 0]]), "crosses no other"),
        (markups("Fiducial", [[0, 0, 0]]), "not an ellipse"),
        (markups("ClosedCurve", AXIAL.outline(3)), "4 or more"),
        (markups("ClosedCurve", []), "no placed points"),
        ({"markups": [{"controlPoints": [{"positionStatus": "Defined"}]}]}, "is 'Defined'"),
        ([AXIAL.to_json()] * 201, "limit"),
    ],
)
def test_bad_ellipses_name_the_cause(document, cause):
    with pytest.raises(InputError, match=cause):
        parse_ellipses(document)


KEYS = [
    "ellipses",
    "markups",
    "center",
    "semi_axes",
    "type",
    "controlPoints",
    "position",
    "size",
    "coordinateSystem",
]
values = st.recursive(
    st.none() | st.floats() | st.sampled_from(["", "ROI", "Line", "ClosedCurve", "RAS"]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
)


@given(
    st.sampled_from(KEYS[:2]), st.lists(st.dictionaries(st.sampled_from(KEYS), values), max_size=3)
)
def test_any_json_gives_ellipses_or_a_message(key, entries):
    try:
        outcome = all(ellipse.radii.min() >= 0.5 for ellipse in parse_ellipses({key: entries}))
    except InputError as error:
        outcome = str(error).endswith(".")
    assert outcome


def test_weak_labels_follow_the_paper():
    x, y = np.indices((60, 60))
    scale = np.hypot((x - 30) / 20, (y - 30) / 10)
    expected = np.zeros(GRID.shape, np.uint8)
    expected[..., 20] = np.select([scale < 0.9, scale > 1.2], [1, 2])
    clear = (np.abs(scale - 0.9) > 1e-9) & (np.abs(scale - 1.2) > 1e-9)
    assert np.array_equal(weak_labels([AXIAL], GRID)[clear], expected[clear])


def test_two_ellipses_on_a_slice_are_both_foreground():
    weak = weak_labels([AXIAL, Ellipse([8, 8, 20.2], [[4, 0, 0], [0, 4, 0]])], GRID)
    assert weak[[30, 8, 13, 8], [30, 8, 6, 50], 20].tolist() == [1, 1, 2, 2]


def test_where_views_disagree_the_voxel_is_unknown():
    weak = weak_labels([AXIAL, Ellipse([30, 30, 20], [[5, 0, 0], [0, 0, 5]])], GRID)
    assert weak[[30, 42, 58], 30, 20].tolist() == [1, 0, 2]


def test_an_oblique_plane_is_one_voxel_thick_however_the_scan_is_stored():
    tilted = Ellipse([30, 30, 20.5], [[15, 0, 0], [0, 12, 5]])
    weak = weak_labels([tilted], GRID)
    stored, affine = reoriented(weak, GRID.affine)
    other = Grid(stored.shape, affine)
    assert np.count_nonzero(weak, axis=2).max() == 1
    assert np.abs(tilted.locate(np.argwhere(weak))[1]).max() < 0.51
    assert np.array_equal(resample(weak_labels([tilted], other), other, GRID), weak)
