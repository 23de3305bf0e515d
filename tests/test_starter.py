"""The starter, and learning from it. Real cases are scored with its held-out twin."""

import json
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import gliomark
from benchmarks import data, variants
from benchmarks.corrections import correction
from gliomark import Ellipse, InputError, Region, Scribbles, Workspace
from gliomark.cases.studies import find_cases
from gliomark.marks.marks import Marks
from gliomark.networks.model import Model
from gliomark.networks.starter import starter_record
from gliomark.networks.unet import UNet
from gliomark.segmentation import window
from gliomark.segmentation.pipeline import segment_case
from gliomark.simulation.campaign import Plan, split
from gliomark.training.examples import Example
from tests.cohorts import annotate
from tests.files import dice
from tests.lesions import with_mirrored_lesion


@pytest.fixture(scope="module")
def segment(held_out):
    return partial(gliomark.segment, workspace=held_out)


def scores(result, truth):
    return gliomark.evaluate(result.label, truth, dice_only=True)["mean"]


def test_the_starter_is_small_and_its_twin_has_not_seen_the_test_cases(real_data):
    shipped = Path(gliomark.__file__).with_name("starter")
    assert sum(path.stat().st_size for path in shipped.iterdir()) <= 5_000_000
    assert starter_record()["train_cases"] == sorted(data.split()["train"] + data.split()["test"])
    twin = json.loads((data.HELD_OUT / "record.json").read_bytes())
    assert twin["train_cases"] == sorted(data.split()["train"])
    assert twin["steps"] == starter_record()["steps"]


def test_with_no_workspace_an_ellipse_gives_tissues(demo, phantom):
    result = gliomark.segment(
        phantom, gliomark.load_ellipses(demo / "marks/demo-1/ellipses.json")[0]
    )
    assert result.model_version == "starter"
    assert min(scores(result, demo / "labels/demo-1.nii.gz").values()) > 0.75


def test_every_kind_of_input_gives_three_tissues(real, segment):
    for marks in ({}, {"ellipses": real.ellipses[0]}, {"scribbles": real.scribbles}):
        assert min(scores(segment(real.case, **marks), real.truth).values()) > 0.78


def test_the_network_looks_further_if_a_lesion_leaves_its_window(real, segment, monkeypatch):
    expected = segment(real.case, scribbles=real.scribbles).label.codes != 0
    monkeypatch.setattr(window, "_BRIGHT", np.inf)
    monkeypatch.setattr(window, "_CONTEXT_MM", -6)
    assert dice(segment(real.case, scribbles=real.scribbles).label.codes != 0, expected) > 0.96


def test_segmenting_does_not_keep_a_case_in_memory(demo):
    case = gliomark.load_case(demo / "studies/demo-1")
    gliomark.segment(case, demo / "marks/demo-1/ellipses.json")
    held = weakref.ref(case)
    del case
    assert held() is None


def test_an_ellipse_segments_its_own_lesion_and_no_marks_finds_both(real, segment):
    case, second, ellipse = with_mirrored_lesion(real)
    first = real.truth.on(case.working).codes != 0

    def found(*marks):
        return segment(case, *marks).label.on(case.working).codes != 0

    small = found(ellipse)
    assert dice(small, second) > 0.8
    assert not small[first].any()
    assert not found(real.ellipses[0])[second].any()
    both = found()
    assert min(both[first].mean(), both[second].mean()) > 0.7


def test_each_correction_holds_and_leaves_the_rest_alone(real, segment):
    start = before = segment(real.case, real.ellipses[0]).label
    strokes = Scribbles()
    for _ in range(3):
        strokes += correction(before, real.truth)
        before = segment(real.case, real.ellipses[0], strokes).label
        painted = strokes.paint(real.case.grid)
        assert np.array_equal(before.codes[painted != 0], painted[painted != 0] % 10)
    far = ndimage.distance_transform_cdt(painted == 0, "chessboard") > 25
    assert start.codes[far].any()
    assert np.array_equal(before.codes[far], start.codes[far])
    assert (before.codes != real.truth.codes).sum() < (start.codes != real.truth.codes).sum()


def test_a_stroke_can_correct_the_automatic_label(real, held_out):
    model = held_out.models.served("auto")
    before = segment_case(real.case, Marks(), model).label.codes
    missed = (80, 150, 90)
    click = Scribbles.from_clicks(real.case.grid.to_world([missed]), Region.EDEMA)
    after = segment_case(real.case, Marks(scribbles=click), model, on_automatic=True).label.codes
    assert (before[missed], after[missed]) == (0, Region.EDEMA)
    assert np.array_equal(after[before != 0], before[before != 0])


def test_a_teacher_divides_a_whole_tumour_label_and_leaves_an_empty_one(real, held_out):
    teacher, truth = held_out.models.served("auto"), real.truth.on(real.case.working)
    whole = gliomark.Label((truth.codes != 0) * np.uint8(Region.WHOLE_TUMOR), truth.grid, False)
    codes = Example(real.case, Marks(), whole).target_with(teacher).codes
    assert np.array_equal(codes != Region.BACKGROUND, truth.codes != 0)
    assert dice(codes == Region.ENHANCING_TUMOR, truth.codes == Region.ENHANCING_TUMOR) > 0.7
    empty = gliomark.Label(0 * truth.codes, truth.grid, True)
    assert (
        Example(real.case, Marks(), empty).target_with(teacher).codes == Region.BACKGROUND
    ).all()


def test_a_scan_with_no_tumour_gives_an_empty_label(real, segment):
    assert not segment(variants.healed(real.case, real.truth)).label.codes.any()


def test_a_tumour_that_does_not_enhance_gets_no_enhancing_tissue(real_data, segment):
    name = "BraTS2021_01480"
    assert Region.ENHANCING_TUMOR not in gliomark.load_label(data.reference(name)).codes
    volumes = segment(real_data / "brats" / name).label.volumes_ml()
    assert volumes["enhancing_tumor"] == 0 < volumes["necrotic_core"]


def test_an_ellipse_round_what_the_network_has_never_seen_is_still_segmented(phantom):
    ball = (
        np.linalg.norm(
            phantom.working.to_world(np.moveaxis(np.indices(phantom.head.shape), 0, 3))
            - [0, -45, 10],
            axis=3,
        )
        < 11
    )
    image = phantom.image.copy()
    image[ball] = [-3, 0, -3, 3]
    case = gliomark.Case("odd", "odd", phantom.grids, phantom.working, image, phantom.head)
    result = gliomark.segment(case, Ellipse([0, -45, 10], [[11, 0, 0], [0, 11, 0]]))
    assert dice(result.label.on(case.working).codes, ball) > 0.8


def test_a_teacher_gives_an_ellipses_target_tissues_and_a_confidence(real, held_out):
    example = Example(real.case, Marks(tuple(real.ellipses[:1])), None)
    taught, truth = (
        example.target_with(held_out.models.served("auto")),
        real.truth.on(real.case.working),
    )
    assert Region.ENHANCING_TUMOR not in example.target.codes
    assert dice(taught.codes == Region.ENHANCING_TUMOR, truth.codes == Region.ENHANCING_TUMOR) > 0.7
    wrong = (taught.codes != 0) & ((taught.codes == Region.BACKGROUND) != (truth.codes == 0))
    assert taught.confidence[wrong].mean() < 0.8 < taught.confidence[real.case.head].mean()


def test_the_gate_judges_by_ellipses_and_training_on_them_keeps_the_tissues(tmp_path, demo):
    workspace = annotate(Workspace(tmp_path), demo, ellipses=[1, 2, 3, 4])
    roles = {"demo-1": "train", "demo-2": "train", "demo-3": "validation", "demo-4": "validation"}
    (tmp_path / "roles.json").write_text(json.dumps(roles))
    record = gliomark.train(demo / "studies", workspace, steps=25)
    assert (record["started_from"], record["validation_cases"]) == ("starter", ["demo-3", "demo-4"])
    pairs = [
        (round(record[ours]["WT"], 3), round(record["compared_with"][theirs]["WT"], 3))
        for ours, theirs in (
            ("validation", "without marks"),
            ("validation_with_marks", "with marks"),
        )
    ]
    assert record["promoted"] == all(new >= old for new, old in pairs)
    workspace.models.promote("auto", 1)
    result = gliomark.segment(
        demo / "studies/demo-6", demo / "marks/demo-6/ellipses.json", workspace=workspace
    )
    assert min(scores(result, demo / "labels/demo-6.nii.gz").values()) > 0.7

    scratch = gliomark.train(demo / "studies", workspace, steps=1, start="scratch")
    assert not scratch["promoted"]
    assert "whole tumour only" in scratch["reason"]


def test_a_model_that_reads_no_marks_is_still_served_and_training_moves_on(tmp_path, demo, phantom):
    workspace = annotate(Workspace(tmp_path), demo, dense=[2])
    stored = workspace.models.add(
        "auto", Model(UNet((8, 16, 16)), tissues=True), {"patients_seen": []}
    )
    workspace.models.promote("auto", stored)
    result = gliomark.segment(phantom, demo / "marks/demo-1/ellipses.json", workspace=workspace)
    assert result.model_version == "auto-1"
    assert scores(result, demo / "labels/demo-1.nii.gz")["WT"] > 0.85
    assert gliomark.train(demo / "studies", workspace, steps=1)["started_from"] == "starter"


def test_a_simulation_never_scores_the_starter_on_its_own_cases(real_data):
    with pytest.raises(InputError, match="--start scratch"):
        split(find_cases(real_data / "brats"), Plan())
    cases = split(find_cases(real_data / "brats"), Plan(start="scratch"))
    assert (len(cases.pool), len(cases.test), cases.pool.keys() & cases.test) == (13, 6, set())
