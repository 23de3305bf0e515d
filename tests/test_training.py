from copy import deepcopy

import numpy as np
import pytest
import torch
from monai.losses import DiceLoss

import gliomark
from gliomark import Region
from gliomark.cases.geometry import Grid
from gliomark.cases.sequences import Sequence
from gliomark.marks.marks import Marks
from gliomark.networks.model import Model
from gliomark.networks.promptable import CHANNELS, HINT_CHANNELS, Promptable
from gliomark.networks.unet import UNet
from gliomark.segmentation.automatic import find_tumour
from gliomark.training import pool
from gliomark.training.gate import decide
from gliomark.training.losses import partial_losses
from gliomark.training.optimiser import KernelMuon
from gliomark.training.patches import Sampler
from gliomark.training.targets import Target, target_of_label
from gliomark.training.volumes import Volume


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


def test_training_and_inference_see_a_voxel_alike():
    """With the trunk silent, the logits are the detail map's, in both."""
    network = Promptable().eval()
    torch.nn.init.zeros_(network.head.weight)
    torch.nn.init.zeros_(network.head.bias)
    network.detail.data = torch.arange(16.0).view(4, 4)
    image = np.zeros((16, 16, 16, 4), np.float16)
    image[7, 9, 6, 1] = 4
    grid = Grid((16, 16, 16), np.eye(4))
    case = gliomark.Case("a", "a", dict.fromkeys(Sequence, grid), grid, image, image[..., 0] == 0)
    cells = np.s_[1:6, 2:7, 1:5]
    logits = network.cell_logits(case, Marks(), np.s_[0:8, 0:8, 0:8])[:, *cells]
    logits = network.refined(case, cells, logits)
    assert np.unravel_index(int(logits[0].argmax()), (10, 10, 8)) == (5, 5, 4)
    patch = torch.zeros(1, CHANNELS, 8, 8, 8)
    patch[0, -3, 0, 0, 0] = 4 - 0.5 * 0.75**3  # Less its share of the enlarged 2 mm mean.
    assert torch.allclose(network(patch)[0, :, 0, 0, 0], logits[:, 5, 5, 4], atol=1e-3)


def sampler_of(case, target, **settings):
    volume, rng = Volume.of(case, target, torch.device("cpu")), np.random.default_rng(0)
    return Sampler(pool.Pool(["a"], lambda _: volume, rng, ""), rng, 24, 32, **settings)


def test_patches_keep_image_marks_and_target_together(demo, phantom):
    target = target_of_label(phantom, gliomark.load_label(demo / "labels/demo-1.nii.gz"))
    images, codes = sampler_of(phantom, target, marked=1).batch()
    t1ce, hints = images[:, 1], images[:, HINT_CHANNELS]
    assert t1ce[codes == Region.ENHANCING_TUMOR].mean() > t1ce[codes == Region.EDEMA].mean() + 2
    tumour = codes != Region.BACKGROUND
    assert tumour[hints[:, 0] > 2].float().mean() > 0.8
    assert tumour[hints[:, 5] > 3.3].float().mean() > 0.8
    assert tumour[hints[:, 6] > 3.3].float().mean() < 0.2


def test_a_voxel_is_taught_as_often_as_it_is_trusted(phantom):
    codes = np.full(phantom.head.shape, Region.BACKGROUND, np.uint8)
    images, taught = sampler_of(phantom, Target(codes, np.full(codes.shape, 0.3, "f2"))).batch()
    brain = (images[:, :4] > -1).all(1)
    assert (taught[brain] != 0).float().mean() == pytest.approx(0.3, abs=0.02)


def test_the_pool_is_bounded_and_reaches_every_case(monkeypatch):
    monkeypatch.setattr(pool, "_TURNING_OVER", 1)
    names = [str(number) for number in range(30)]
    cases = pool.Pool(names, str, np.random.default_rng(0), "anything", capacity=4)
    draws = [set(cases.draw(50)) for _ in range(100)]
    assert max(map(len, draws)) == 4
    assert set.union(*draws) == set(names)


@pytest.mark.parametrize("kind", [Promptable, UNet])
def test_a_model_file_gives_the_same_probabilities(phantom, kind):
    model = Model(kind((8, 16, 16)).eval(), tissues=True)
    again = Model.decode(model.encode(), "auto-1")
    assert again.tissues
    assert torch.equal(
        again.network.cpu().probabilities(phantom), model.network.probabilities(phantom)
    )
    with pytest.raises(gliomark.InputError, match="auto-1 is damaged"):
        Model.decode(model.encode()[:-9], "auto-1")


@pytest.mark.parametrize(
    ("automatic", "marked", "tissues", "cases", "outcome"),
    [
        (0.8, 0.9, True, 2, (True, False)),
        (0.79, 0.99, True, 2, (False, False)),
        (0.99, 0.89, True, 2, (False, False)),
        (0.99, 0.99, False, 2, (False, False)),
        (0.99, 0.99, True, 1, (False, True)),
    ],
)
def test_the_gate(automatic, marked, tissues, cases, outcome):
    def report(automatic, marked):
        return {"without marks": {"WT": automatic}, "with marks": {"WT": marked}}

    new, served = Model(None, tissues), Model(None, tissues=True, version="auto-1")
    verdict = decide(new, report(automatic, marked), served, report(0.8, 0.9), cases)
    assert (verdict.promoted, verdict.undecided) == outcome


def test_a_lesion_outranks_a_larger_false_alarm_in_both_hemispheres(real):
    tumour = real.truth.on(real.case.working).codes != 0
    both_sides = np.zeros_like(tumour)
    both_sides[25:-25, 20:50, 15:60] = True
    healthy = np.where(tumour | both_sides, 0.01, 0.99).astype(np.float32)
    found = find_tumour(real.case, np.stack([healthy, 1 - healthy]))
    assert (both_sides & real.case.head).sum() > tumour.sum()
    assert found[tumour].mean() > 0.99
    assert not found[both_sides].any()


def test_kernels_move_as_under_torchs_own_muon():
    torch.manual_seed(0)
    layer = torch.nn.Conv3d(4, 8, 3)
    before = layer.weight.detach().flatten(1).clone()
    matrix = torch.nn.Parameter(before.clone())
    ours = KernelMuon(layer, weight_decay=0.05)
    theirs = torch.optim.Muon([matrix], 1e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(3, 8, 4, 3, 3, 3):
        layer.weight.grad, matrix.grad = gradient.clone(), gradient.flatten(1)
        ours.step()
        theirs.step()
    assert (layer.weight.flatten(1) - matrix).norm() < 0.05 * (matrix - before).norm()


def test_the_optimiser_goes_on_from_its_saved_state():
    layer = torch.nn.Conv3d(4, 8, 3)
    first, second = torch.randn(2, *layer.weight.shape)
    layer.weight.grad, optimiser = first, KernelMuon(layer, weight_decay=0)
    optimiser.step()
    resumed = KernelMuon(twin := deepcopy(layer), weight_decay=0)
    resumed.load_state_dict(deepcopy(optimiser.state_dict()))
    layer.weight.grad, twin.weight.grad = second, second.clone()
    optimiser.step()
    resumed.step()
    assert torch.equal(layer.weight, twin.weight)
