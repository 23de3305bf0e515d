import json

import numpy as np
import pytest
import torch
from torch import nn

import gliomark
from gliomark import Ellipse, InputError, Label, Region, Workspace
from gliomark.cases.geometry import Grid
from gliomark.cases.studies import CaseFiles
from gliomark.evaluation.slices import paper_slices
from gliomark.marks.marks import Marks
from gliomark.networks.multistream import MultiStream
from gliomark.training.examples import Example
from gliomark.training.multistream import NETWORKS, MultiStreamRecipe
from gliomark.training.options import MultiStreamOptions
from gliomark.training.slices import Slices, augment
from gliomark.training.splits import with_test_cases
from tests.cohorts import annotate, cohort_of, take_steps
from tests.files import dice, rewrite_case


def test_the_paper_preset_is_table_1():
    stream = MultiStream(["flair"], **NETWORKS["paper"]).streams["flair"]

    def widths(blocks):
        return [m.out_channels for block in blocks for m in block if isinstance(m, nn.Conv2d)]

    assert widths(stream.down) == [32, 32, 64, 64, 128, 128, 256, 256, 512, 512]
    assert widths(stream.up) == [256, 256, 128, 128, 64, 64, 32, 32]
    assert [(m.out_channels, m.kernel_size) for m in stream.enlarge] == [(128, (2, 2))] * 4
    assert [isinstance(block[0], nn.BatchNorm2d) for block in stream.up] == [
        False,
        True,
        True,
        True,
    ]
    assert stream.dropout.p == 0.1


def test_the_paper_preset_trains_in_two_stages(tmp_path, demo):
    workspace = annotate(Workspace(tmp_path), demo, ellipses=[1, 2], dense=[3])
    options = MultiStreamOptions(preset="paper", sequences="t1ce+flair", slices="nine")
    recipe = MultiStreamRecipe(cohort_of(workspace, demo), options, None)
    weak, dense = recipe.stages()
    assert (weak.steps, dense.steps) == (70, 150)  # Six slices, and nine: one batch an epoch.
    assert isinstance(weak.optimiser, torch.optim.Adagrad)
    assert (weak.rate(0.5), weak.optimiser.param_groups[0]["weight_decay"]) == (1e-3, 2e-3)
    images, codes = weak.batch()
    assert images.shape == (16, 5, 176, 176)
    assert set(codes.unique().tolist()) == {0, Region.BACKGROUND, Region.WHOLE_TUMOR}
    assert dense.batch()[1].all()
    before, after = take_steps(recipe.network, weak, (images[:2], codes[:2]), 4)
    assert after < before


def test_nine_and_eighteen_slices_surround_the_widest():
    x, y, z = np.indices((60, 60, 60))
    ball = (x - 20) ** 2 + (y - 30) ** 2 + (z - 40) ** 2 <= 100
    assert paper_slices(ball, np.ones(3)) == [
        (a, c + d) for a, c in enumerate((20, 30, 40)) for d in (-5, 0, 5)
    ]
    assert len(paper_slices(ball, np.ones(3), 18)) == 18
    assert paper_slices(ball, np.array([1, 1, 5]))[-3:] == [(2, 39), (2, 40), (2, 41)]


@pytest.mark.parametrize("tilt", [0, 8])
@pytest.mark.parametrize(("inner", "outer"), [(0.9, 1.2), (0.6, 1.5)])
def test_a_drawn_slice_has_the_ellipses_labels(demo, phantom, tilt, inner, outer):
    drawn = gliomark.load_ellipses(demo / "marks/demo-1/ellipses.json")[0]
    ellipse = Ellipse(drawn.center, drawn.semi_axes + np.array([[0, 0, tilt], [0, 0, 0]]))
    ((image, codes),) = Slices.from_ellipses(
        Example(phantom, Marks((ellipse,)), None), 9, inner, outer
    ).chosen
    tumour = codes == Region.WHOLE_TUMOR
    assert tumour.sum() == pytest.approx(np.pi * ellipse.radii.prod() * inner**2, rel=0.12)
    assert image[tumour, 0].mean() > 2

    images, moved = augment(
        [(image, codes)] * 4, np.random.default_rng(0), torch.device("cpu"), strong=False
    )
    assert images[:, 0][moved == Region.WHOLE_TUMOR].mean() == pytest.approx(
        image[tumour, 0].mean(dtype=float), rel=0.05
    )


def test_dropping_streams_is_the_same_as_lacking_their_sequences():
    four = MultiStream(["flair", "t1ce", "t2", "t1"], **NETWORKS["default"]).eval()
    slices = torch.randn(2, 4, 32, 32) * torch.tensor([1, 1, 0, 0]).view(4, 1, 1)
    assert torch.allclose(
        four.with_streams(["flair", "t1ce"]).eval()(slices), four(slices), atol=1e-5
    )


@pytest.mark.parametrize(
    ("split", "sizes"), [("60/20/20", [12, 4, 4]), ("20/80", [4, 0, 16]), ("workspace", [16, 4, 0])]
)
def test_splits_keep_patients_apart(split, sizes):
    def visits(numbers):
        return {
            name: CaseFiles(name) for n in numbers for name in (f"sub-{n}_ses-a", f"sub-{n}_ses-b")
        }

    parts = with_test_cases(
        {"train": visits(range(16)), "validation": visits(range(16, 20))}, split
    )
    patients = [{files.patient for files in part.values()} for part in parts.values()]
    assert [len(part) for part in patients] == sizes
    assert len(set.union(*patients)) == 20
    assert not parts["train"].keys() & visits(range(16, 20)).keys()


def test_the_papers_measures():
    grid, result, reference = Grid((10, 10, 10), np.eye(4)), *np.zeros((2, 10, 10, 10), np.uint8)
    reference[:4], result[1:6] = Region.EDEMA, Region.EDEMA
    found = gliomark.evaluate(Label(result, grid, True), Label(reference, grid, True))[
        "whole_tumor"
    ]
    assert np.allclose(found.pop("confusion_matrix"), [[3 / 4, 2 / 6], [1 / 4, 4 / 6]])
    assert found == pytest.approx(
        {"dice": 6 / 9, "jaccard": 3 / 6, "tumor_accuracy": 3 / 4, "specificity": 4 / 6}
    )


def test_two_stages_then_transfer_to_two_sequences(tmp_path, demo):
    source = annotate(Workspace(tmp_path / "source"), demo, ellipses=[1, 2, 3], dense=[3])
    record = gliomark.train(demo / "studies", source, "multistream", steps=80)
    assert record["steps"] == {"ellipses": 80, "dense": 80}

    for number in (4, 5, 6):
        folder = tmp_path / f"small/studies/demo-{number}"
        rewrite_case(demo / f"studies/demo-{number}", folder, lambda *same: same, ["flair", "t1ce"])
    target = annotate(Workspace(tmp_path / "target"), demo, dense=[4, 5, 6])
    with pytest.raises(InputError, match="--transfer-from"):
        gliomark.train(folder.parent, target, "multistream", start="transfer")
    record = gliomark.train(
        folder.parent, target, "multistream", steps=30, transfer_from=source, split="20/80"
    )
    assert (record["started_from"], len(record["train_cases"])) == ("multistream-1", 1)
    assert sorted(record["train_cases"] + record["test"]["cases"]) == ["demo-4", "demo-5", "demo-6"]
    assert record["test"]["dice"] > 0.6
    assert json.loads(json.dumps(record)) == record

    before, after = (
        w.models.served("multistream").network.streams["flair"] for w in (source, target)
    )
    assert not any(
        torch.equal(a, b) for a, b in zip(before.parameters(), after.parameters(), strict=True)
    )
    name = record["test"]["cases"][0]
    result = gliomark.segment(demo / "studies" / name, model="multistream", workspace=target)
    assert (result.sequences, result.label.names) == (["flair", "t1ce"], {"whole_tumor": 1})
    assert (
        dice(result.label.voxels, gliomark.load_label(demo / f"labels/{name}.nii.gz").voxels) > 0.5
    )
