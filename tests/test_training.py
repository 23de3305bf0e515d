import numpy as np
import pytest
import torch
from monai.losses import DiceLoss

import gliomark
from gliomark import Region, Workspace
from gliomark.marks.marks import Marks
from gliomark.networks.model import Model
from gliomark.networks.unet import UNet
from gliomark.segmentation.automatic import find_tumour
from gliomark.training import pool
from gliomark.training.examples import Example
from gliomark.training.judge import verdict
from gliomark.training.losses import on_random_lattices, partial_losses
from gliomark.training.patches import Volume, sample_patches


def gradient(codes):
    logits = torch.zeros(1, 4, len(codes), requires_grad=True)
    sum(partial_losses(logits, torch.tensor([codes]))).backward()
    return logits.grad[0].T


def test_unknown_voxels_get_no_gradient_and_whole_tumour_prefers_no_tissue():
    unknown, whole, edema, healthy = gradient(
        [0, Region.WHOLE_TUMOR, Region.EDEMA, Region.BACKGROUND]
    )
    assert not unknown.any()
    assert whole[0] > 0 > whole[1] == whole[2] == whole[3]
    assert [edema.argmin(), healthy.argmin()] == [2, 0]


def test_on_dense_targets_the_losses_are_the_usual_ones():
    torch.manual_seed(0)
    logits, tumour = torch.randn(2, 2, 30, 30), torch.rand(2, 30, 30) > 0.7
    entropy, overlap = partial_losses(logits, torch.where(tumour, Region.EDEMA, Region.BACKGROUND))
    usual = DiceLoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    assert torch.isclose(
        entropy, torch.nn.functional.cross_entropy(logits, tumour.long()), atol=1e-3
    )
    assert torch.isclose(overlap, usual(logits, tumour[:, None]), atol=1e-3)


def test_the_loss_and_inference_unpack_the_networks_voxels_alike():
    torch.manual_seed(0)
    network, image = UNet().eval(), torch.randn(5, 32, 32, 32)
    torch.nn.init.normal_(network.head.weight, std=1e5)
    with torch.no_grad():
        classes = network.volume_logits(image).argmax(0)
        target = torch.where(classes == 0, Region.BACKGROUND, classes)[None]
        assert max(on_random_lattices(network(image[None]), target) for _ in range(12)) < 0.02


def test_patches_keep_image_and_target_together(demo, phantom):
    volume = Volume.of(
        Example(phantom, Marks(), gliomark.load_label(demo / "labels/demo-1.nii.gz")),
        torch.device("cpu"),
    )
    images, targets = sample_patches([volume] * 6, 48, np.random.default_rng(0))
    with_t1ce = images[:, 1].flatten(1).any(1)
    t1ce, codes = images[with_t1ce, 1], targets[with_t1ce]
    assert t1ce[codes == Region.ENHANCING_TUMOR].mean() > t1ce[codes == Region.EDEMA].mean() + 3


def test_the_pool_is_bounded_and_reaches_every_case(monkeypatch):
    monkeypatch.setattr(pool, "CAPACITY", 4)
    monkeypatch.setattr(pool, "_TURNING_OVER", 1)
    names = [str(number) for number in range(30)]
    cases = pool.Pool(names, str, np.random.default_rng(0), "anything")
    draws = [set(cases.draw(50)) for _ in range(100)]
    assert max(map(len, draws)) == 4
    assert set.union(*draws) == set(names)


def test_a_model_file_gives_the_same_probabilities(phantom):
    model = Model(UNet((8, 16, 16)).eval(), tissues=True)
    again = Model.decode(model.encode(), "auto-1")
    assert again.tissues
    assert torch.equal(
        again.network.cpu().probabilities(phantom), model.network.probabilities(phantom)
    )
    with pytest.raises(gliomark.InputError, match="auto-1 is damaged"):
        Model.decode(model.encode()[:-9], "auto-1")


def test_a_worse_model_or_one_without_tissues_is_not_promoted():
    full, whole = Model(None, tissues=True, version="auto-1"), Model(None, tissues=False)
    assert verdict(full, {"WT": 0.8}, full, {"WT": 0.7})[0]
    assert not verdict(full, {"WT": 0.6}, full, {"WT": 0.7})[0]
    assert not verdict(whole, {"WT": 0.9}, full, {"WT": 0.7})[0]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_on_cuda(tmp_path, demo):
    workspace = Workspace(tmp_path)
    for name in ("demo-1", "demo-2", "demo-3"):
        workspace.save_label(
            gliomark.load_case(demo / "studies", name),
            gliomark.load_label(demo / f"labels/{name}.nii.gz"),
        )
    record = gliomark.train(demo / "studies", workspace, minutes=0.7)
    result = gliomark.segment(demo / "studies/demo-6", workspace=workspace)
    assert record["device"].startswith("cuda")
    assert gliomark.evaluate(result.label, demo / "labels/demo-6.nii.gz")["mean"]["WT"] > 0.8


def test_a_lesion_outranks_a_larger_false_alarm_in_both_hemispheres(real):
    tumour = real.truth.on(real.case.working).codes != 0
    both_sides = np.zeros_like(tumour)
    both_sides[25:-25, 20:50, 15:60] = True
    healthy = np.where(tumour | both_sides, 0.01, 0.99).astype(np.float32)
    found = find_tumour(real.case, np.stack([healthy, 1 - healthy]))
    assert (both_sides & real.case.head).sum() > tumour.sum()
    assert found[tumour].mean() > 0.99
    assert not found[both_sides].any()
