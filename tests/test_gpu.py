"""Training and segmenting on CUDA. These run on Python 3.12 too, and need no server."""

import numpy as np
import pytest
import torch

import gliomark
from gliomark import Workspace
from gliomark.marks.marks import Marks
from gliomark.networks.starter import load_starter
from gliomark.segmentation.pipeline import segment_case
from tests.cohorts import annotate

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]


@pytest.mark.parametrize("model", ["auto", "multistream", "sunet"])
def test_each_model_learns_on_cuda(tmp_path, demo, model):
    cases = [1, 2, 3]
    workspace = annotate(Workspace(tmp_path), demo, cases, cases, cases)
    record = gliomark.train(
        demo / "studies", workspace, model, steps=150, start="scratch", promote="always"
    )
    result = gliomark.segment(demo / "studies/demo-6", model=model, workspace=workspace)
    assert record["device"].startswith("cuda")
    assert gliomark.evaluate(result.label, demo / "labels/demo-6.nii.gz")["mean"]["WT"] > 0.8


def test_a_run_against_the_clock_learns_from_replayed_patches(tmp_path, demo):
    workspace = annotate(Workspace(tmp_path), demo, dense=[1, 2, 3])
    gliomark.train(demo / "studies", workspace, minutes=0.6, start="scratch", promote="always")
    result = gliomark.segment(demo / "studies/demo-6", workspace=workspace)
    assert gliomark.evaluate(result.label, demo / "labels/demo-6.nii.gz")["mean"]["WT"] > 0.8


def test_the_gpu_gives_the_label_of_the_cpu(demo, phantom):
    ellipses = gliomark.load_ellipses(demo / "marks/demo-1/ellipses.json")
    strokes = gliomark.load_scribbles(demo / "marks/demo-1/scribbles.nii.gz")
    on_gpu, on_cpu = load_starter(), load_starter()
    on_cpu.network.cpu()
    assert on_gpu.network.device.type == "cuda"
    for marks in (Marks(), Marks(tuple(ellipses)), Marks(scribbles=strokes)):
        ours, theirs = (segment_case(phantom, marks, m).label.codes for m in (on_gpu, on_cpu))
        assert np.count_nonzero(ours != theirs) < 0.03 * np.count_nonzero(theirs)
