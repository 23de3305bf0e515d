"""Segmenting from marks with no trained model."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy import ndimage

import gliomark
from gliomark import Ellipse, InputError, Region, Scribbles, evaluate, load_case
from gliomark.flim.filters import FilterBank, MarkedPatches
from gliomark.flim.patches import Patches
from gliomark.marks.marks import Marks
from gliomark.marks.regions import TISSUES
from gliomark.training.examples import Example
from tests.files import dice, reoriented, rewrite_case
from tests.lesions import with_mirrored_lesion

segment = partial(gliomark.segment, model=None)


def scores(result, truth):
    return evaluate(result.label, truth, dice_only=True)["mean"]


def click(label, index, region):
    return Scribbles.from_clicks(label.grid.to_world([index]), region)


def deepest(mask):
    return np.unravel_index(ndimage.distance_transform_cdt(mask).argmax(), mask.shape)


@pytest.fixture(scope="module")
def from_strokes(real):
    return segment(real.case, scribbles=real.scribbles)


def test_flim_filters_have_unit_norm_and_answer_to_their_own_marker():
    image = np.random.default_rng(0).normal(0, 0.1, (8, 8, 8, 2)).astype(np.float32)
    image[:4, ..., 0] += 100
    image[4:, ..., 1] += 3
    indices = np.array([[x, y, 4] for x in (1, 6) for y in range(1, 7)])
    patches = Patches(image).at(indices)
    assert np.array_equal(patches[0].reshape(3, 3, 3, 2), image[0:3, 0:3, 3:6])

    bank = FilterBank.fit([MarkedPatches(patches, indices[:, 0])], per_marker=1, per_image=2)
    marked = image[*indices.T]
    assert np.allclose(
        [bank.mean, bank.deviation], [marked.mean(0), marked.std(0) + 0.01], atol=1e-3
    )
    assert torch.allclose(bank.filters.norm(dim=1), torch.ones(2))
    assert (bank.transform(patches) > 0).tolist() == [[True, False]] * 6 + [[False, True]] * 6


@pytest.mark.parametrize("views", [[0], [1], [2], [0, 1, 2]])
def test_ellipses_on_any_plane_give_whole_tumour(real, views):
    result = segment(real.case, [real.ellipses[view] for view in views])
    assert result.label.names == {"whole_tumor": 1}
    assert result.summary()["warnings"] == []
    assert scores(result, real.truth)["WT"] > 0.85


def test_an_oblique_ellipse(real):
    axial, coronal, _ = real.ellipses
    tilted = Ellipse(axial.center, [axial.semi_axes[0], 0.7 * axial.semi_axes[1] + [0, 0, 15]])
    assert abs(tilted.normal @ coronal.normal) < 0.9
    assert scores(segment(real.case, tilted), real.truth)["WT"] > 0.85


def test_scribbles_give_three_tissues_and_keep_their_voxels(real, from_strokes):
    assert min(scores(from_strokes, real.truth).values()) > 0.8
    strokes = real.scribbles.paint(real.case.grid)
    assert np.array_equal(from_strokes.label.voxels[strokes != 0], strokes[strokes != 0] % 10)


def test_without_background_strokes_the_label_is_not_the_whole_head(real):
    assert scores(segment(real.case, scribbles=real.scribbles.tumour), real.truth)["WT"] > 0.8


def test_ellipses_and_strokes_combine(real):
    assert min(scores(segment(real.case, real.ellipses, real.scribbles), real.truth).values()) > 0.8


@pytest.mark.parametrize("tissue", TISSUES)
def test_one_click_of_a_tissue_does_not_take_over_the_lesion(real, tissue):
    one = click(real.truth, deepest(real.truth.codes == tissue), tissue)
    found = scores(segment(real.case, real.ellipses, one), real.truth)
    assert found["WT"] > 0.85
    assert found["ET"] > 0.6


def test_a_click_stands_alone(real):
    one = click(real.truth, deepest(real.truth.codes == Region.ENHANCING_TUMOR), Region.WHOLE_TUMOR)
    assert scores(segment(real.case, scribbles=one), real.truth)["WT"] > 0.5


def test_a_background_click_clears_its_neighbourhood_only(real):
    before = segment(real.case, real.ellipses).label
    index = deepest(real.truth.codes == Region.EDEMA)
    after = segment(real.case, real.ellipses, click(before, index, Region.BACKGROUND)).label
    near = tuple(slice(at - 2, at + 3) for at in index)
    assert before.voxels[near].all()
    assert after.voxels[near].mean() < 0.3
    assert dice(after.voxels, before.voxels) > 0.93


def test_a_stroke_corrects_the_current_label_and_leaves_the_rest(real):
    codes = real.truth.codes.copy()
    codes[:, :66][codes[:, :66] == Region.EDEMA] = 0
    lost = codes != real.truth.codes
    stroke = np.zeros_like(codes)
    plane = deepest(lost)[2]
    stroke[..., plane] = Region.EDEMA * ndimage.binary_erosion(lost[..., plane], iterations=3)
    strokes = Scribbles.from_map(stroke, real.case.grid)
    after = segment(
        real.case, scribbles=strokes, current=replace(real.truth, codes=codes)
    ).label.codes
    near = lost & ndimage.binary_dilation(stroke, iterations=6) & (stroke == 0)
    assert (after[near] == Region.EDEMA).mean() > 0.7
    assert np.array_equal(after[:, 90:], codes[:, 90:])


@pytest.mark.parametrize("region", [Region.BACKGROUND, Region.WHOLE_TUMOR])
def test_a_click_that_names_no_tissue_changes_no_tissue_into_another(real, region):
    before = real.truth.codes
    beside = ndimage.binary_dilation(before, iterations=4) & (before == 0)
    index = deepest(before == Region.ENHANCING_TUMOR if region is Region.BACKGROUND else beside)
    one = click(real.truth, index, region)
    after = segment(real.case, scribbles=one, current=real.truth).label.codes
    both = (before != 0) & (after != 0)
    assert bool(after[index]) != bool(before[index])
    assert np.array_equal(after[both], before[both])
    assert dice(after, before) > 0.9


@pytest.fixture(scope="module")
def two_lesions(real):
    return with_mirrored_lesion(real)


def test_two_lesions_are_both_found_when_both_are_marked(real, two_lesions):
    case, second, ellipse = two_lesions
    result = segment(case, [real.ellipses[0], ellipse])
    found, first = result.label.on(case.working).codes != 0, real.truth.on(case.working).codes != 0
    around = ndimage.binary_dilation(second, iterations=8)
    assert dice(found & around, second) > 0.8
    assert dice(found & ~around, first) > 0.85
    assert result.unmarked_lesions == []


def test_an_unmarked_lesion_is_pointed_out_and_not_taught_as_healthy(real, two_lesions):
    case, second, ellipse = two_lesions
    result = segment(case, real.ellipses)
    assert not result.label.on(case.working).codes[second].any()
    (lesion,) = result.unmarked_lesions
    assert np.linalg.norm(lesion["center"] - ellipse.center) < 10
    target = Example(case, Marks(tuple(real.ellipses)), None).target.codes
    assert (target[second] == Region.BACKGROUND).mean() < 0.02
    assert (target[case.head] == Region.BACKGROUND).mean() > 0.85


@pytest.mark.parametrize("change", [reoriented, lambda a, m: (a.astype(np.float32) / 4321, m)])
def test_orientation_and_intensity_scale_give_the_same_label(tmp_path, real, from_strokes, change):
    result = segment(rewrite_case(real.folder, tmp_path, change), scribbles=real.scribbles)
    assert min(scores(result, from_strokes.label).values()) > 0.995


def test_thick_slices_keep_their_grid_and_their_strokes(tmp_path, real):
    def thick(array, affine):
        return array[..., 4::5], real.case.grid.crop(np.s_[:, :, 4::5]).affine

    case = load_case(rewrite_case(real.folder, tmp_path, thick))
    strokes = real.scribbles.paint(real.case.grid)[..., 4::5]
    result = segment(case, scribbles=Scribbles.from_map(strokes, case.grid))
    assert result.label.voxels.shape == (240, 240, 31)
    assert np.array_equal(result.label.voxels[strokes != 0], strokes[strokes != 0] % 10)
    assert min(scores(result, real.truth.on(case.grid)).values()) > 0.78


@pytest.mark.parametrize("sequences", [["flair"], ["t2", "t1"], ["flair", "t1ce"]])
def test_any_subset_works_and_only_t1ce_shows_enhancement(tmp_path, real, sequences):
    folder = rewrite_case(real.folder, tmp_path, lambda *same: same, sequences)
    result = segment(folder, real.ellipses, real.scribbles)
    assert result.summary()["sequences"] == sequences
    assert scores(result, real.truth)["WT"] > 0.8
    unmarked = real.scribbles.paint(real.case.grid) == 0
    assert (result.label.voxels[unmarked] == Region.ENHANCING_TUMOR).any() == ("t1ce" in sequences)


def test_marks_that_cannot_be_used_name_the_cause(phantom):
    with pytest.raises(InputError, match="outside the head"):
        segment(phantom, Ellipse([65, 80, 55], [[4, 0, 0], [0, 4, 0]]))
    with pytest.raises(InputError, match="outside the scan"):
        segment(phantom, scribbles=Scribbles.from_clicks(np.array([[500.0, 0, 0]]), Region.EDEMA))
    with pytest.raises(InputError, match="Only background"):
        segment(phantom, scribbles=Scribbles.from_clicks(np.zeros((1, 3)), Region.BACKGROUND))
    with pytest.raises(InputError, match="has not been trained"):
        segment(phantom)


def test_tissue_clicks_that_all_miss_the_head_leave_the_tumour_found(real):
    inside = Scribbles.from_clicks(real.ellipses[0].outline(8, 0.4), Region.WHOLE_TUMOR)
    for region, corner in ((Region.EDEMA, (0, 0, 0)), (Region.NECROTIC_CORE, (1, 1, 1))):
        inside += Scribbles.from_clicks(real.case.grid.to_world([corner]), region)
    assert scores(segment(real.case, scribbles=inside), real.truth)["WT"] > 0.5
