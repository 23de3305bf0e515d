"""Surface and lesion-wise scores against MONAI's metrics, and RANO's diameters."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from monai import metrics
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gliomark
from gliomark.cases.geometry import Grid
from gliomark.evaluation.measurements import measure_lesions
from gliomark.evaluation.rano import diameters
from gliomark.marks.label import Label
from tests.files import reoriented

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:monai")


def label_of(codes, spacing=(1, 1, 1), tissues=True):
    return Label(codes.astype(np.uint8), Grid(codes.shape, np.diag([*spacing, 1.0])), tissues)


def by_monai(result, reference, spacing=(1, 1, 1), tolerance=1):
    """Dice, HD95 and surface Dice."""
    pair = [torch.from_numpy(np.pad(mask, 1))[None, None] for mask in (result, reference)]
    common = {"include_background": True, "spacing": [float(step) for step in spacing]}
    return [
        metrics.compute_dice(*pair).item(),
        metrics.compute_hausdorff_distance(*pair, percentile=95, **common).item(),
        metrics.compute_surface_dice(*pair, [tolerance], **common).item(),
    ]


def ball(center, radius, shape=(60, 60, 30)):
    return np.linalg.norm(np.stack(np.indices(shape), -1) - center, axis=-1) <= radius


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([(1, 1, 1), (0.5, 0.5, 5), (2, 0.9, 1.3)]))
def test_surface_scores_are_monais(seed, spacing):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 24, 20, 16)), 2)
    ours, theirs = (
        field > np.quantile(field, 0.8) for field in (noise[0], noise[1] * 3 - noise[0] * 2)
    )
    report = gliomark.evaluate(
        label_of(ours * 3, spacing), label_of(theirs * 3, spacing), tolerance_mm=1.5
    )
    found = [report["mean"]["ET"], *(report[key]["mean"]["ET"] for key in ("hd95", "surface_dice"))]
    assert found == pytest.approx(by_monai(ours, theirs, spacing, 1.5), abs=1e-4)


def test_surface_scores_of_a_real_label_in_another_axis_order_are_monais(real):
    moved = np.roll(real.truth.codes, (2, -1, 3), (0, 1, 2))
    codes, affine = reoriented(moved, real.truth.grid.affine)
    report = gliomark.evaluate(Label(codes, Grid(codes.shape, affine), True), real.truth)
    (box,) = ndimage.find_objects(((moved | real.truth.codes) != 0).view(np.uint8))
    for region, values in (("WT", [1, 2, 3]), ("TC", [1, 3]), ("ET", [3])):
        expected = by_monai(np.isin(moved[box], values), np.isin(real.truth.codes[box], values))
        found = [report[key]["cases"]["label"][region] for key in ("hd95", "surface_dice")]
        assert found == pytest.approx(expected[1:], abs=1e-4)


def test_lesion_wise_scores_count_each_lesion_once():
    # A satellite within the margin is part of the first lesion, and a speck is no lesion.
    first = ball((14, 14, 14), 8) | ball((27, 14, 14), 2)
    second, missed, speck = ball((45, 14, 14), 5), ball((14, 45, 14), 4), ball((30, 32, 25), 2)
    found = [ball((15, 14, 14), 7), ball((43, 14, 14), 2) | ball((49, 14, 14), 2)]
    result = found[0] | found[1] | ball((45, 45, 14), 3) | speck
    report = gliomark.evaluate(
        label_of(result * 2), label_of((first | second | missed | speck) * 2)
    )
    dice, hd95, _ = np.sum([by_monai(found[0], first), by_monai(found[1], second)], axis=0)
    keys = ("lesion_dice", "lesion_hd95", "missed_lesions", "false_lesions")
    assert [report[key]["mean"]["WT"] for key in keys] == pytest.approx(
        [dice / 4, (hd95 + 2 * 374) / 4, 1, 1]
    )


def test_empty_regions_and_labels_without_tissues():
    mask = ball((20, 20, 14), 6)
    report = gliomark.evaluate(label_of(mask * 2), label_of(mask * 1))
    assert report["hd95"]["mean"] == report["lesion_hd95"]["mean"] == {"WT": 0, "TC": 374, "ET": 0}
    assert report["surface_dice"]["mean"] == {"WT": 1, "TC": 0, "ET": 1}
    assert report["lesion_dice"]["mean"] == {"WT": 1, "TC": 0, "ET": 1}
    whole = label_of(mask * 11, tissues=False)
    assert gliomark.evaluate(whole, whole)["hd95"]["mean"] == {"WT": 0, "TC": None, "ET": None}
    assert "hd95" not in gliomark.evaluate(whole, whole, dice_only=True)
    with pytest.raises(gliomark.InputError, match="tolerance"):
        gliomark.evaluate(whole, whole, tolerance_mm=-1)


@settings(max_examples=15)
@given(
    st.floats(6, 14),
    st.floats(1.3, 2),
    st.floats(0, 180),
    st.sampled_from([(1, 1, 3), (0.5, 0.5, 5), (0.6, 1, 4)]),
    st.sampled_from([((0, 1), (1, 1), (2, 1)), ((2, -1), (0, 1), (1, -1))]),
)
def test_diameters_of_an_ellipsoid_are_its_axes(short, ratio, angle, spacing, orientation):
    shape = (2 * np.ceil(np.array([30, 30, 9]) / spacing) + 1).astype(int)
    points = (np.indices(shape).T - shape // 2) * spacing
    turned = points @ Rotation.from_euler("z", angle, degrees=True).as_matrix()
    mask = np.linalg.norm(turned / (short * ratio, short, 8), axis=-1).T <= 1
    codes, affine = reoriented(mask.astype(np.uint8) * 3, np.diag([*spacing, 1.0]), orientation)
    (lesion,) = measure_lesions(Label(codes, Grid(codes.shape, affine), True))
    (focus,) = lesion.foci
    assert focus.diameters.lengths_mm == pytest.approx((2 * short * ratio, 2 * short), abs=1.2)
    long, across = focus.diameters.ends[:, 1] - focus.diameters.ends[:, 0]
    assert (long @ across, long[2], across[2]) == pytest.approx((0, 0, 0), abs=1e-6)
    assert lesion.center == pytest.approx(shape // 2 * spacing)
    assert focus.volume_ml == pytest.approx(mask.sum() * np.prod(spacing) / 1000, abs=1e-3)


def test_diameters_keep_out_of_necrosis_unless_asked():
    ring = (ball((30, 30, 0), 20) & ~ball((30, 30, 0), 18))[..., :1]
    grid = Grid(ring.shape, np.eye(4))
    solid = diameters(ring, grid)
    assert solid.lengths_mm[0] == pytest.approx(2 * np.sqrt(20**2 - 18**2), abs=3)
    assert not solid.measurable
    assert diameters(ring, grid, across_gaps=True).lengths_mm == pytest.approx((40, 40), abs=1.2)


def test_each_focus_is_measurable_or_not_by_itself():
    codes = (ball((20, 20, 14), 14) | ball((50, 50, 14), 5)) * 2
    codes[ball((14, 20, 14), 5.4) | ball((27, 20, 14), 4.2)] = 3
    codes[55, 5, 5] = 3
    large, small = measure_lesions(label_of(codes))
    assert [focus.diameters.measurable for focus in large.foci] == [True, False]
    assert (small.volumes_ml["whole_tumor"], small.foci) == (ball((50, 50, 14), 5).sum() / 1000, [])
