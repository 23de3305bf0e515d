"""A MONAI Label app of stock tasks, as shipped and with better settings. It runs on Python 3.11.

The network and transforms are those of MONAI's brats_mri_segmentation bundle.
"""

import time
from pathlib import Path

import torch
from ignite.engine import Events
from monai import transforms as t
from monai.inferers import SimpleInferer, SlidingWindowInferer
from monai.losses import DiceLoss
from monai.networks.nets import SegResNet
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferType
from monailabel.scribbles.infer import HistogramBasedGraphCut
from monailabel.tasks.infer.basic_infer import BasicInferTask
from monailabel.tasks.train.basic_train import BasicTrainTask
from monailabel.transform.post import Restored


def network():
    return SegResNet(3, 16, 4, 3, 0.2, blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1))


def reading(*keys):
    return [
        t.LoadImaged(keys, image_only=False),
        t.EnsureChannelFirstd("image", channel_dim=-1),
        t.NormalizeIntensityd("image", nonzero=True, channel_wise=True),
    ]


def cropped(image, model):
    """Only the head is computed, in one pass, and in bfloat16 where the processor has it."""
    low, high = t.CropForeground(lambda x: x != 0).compute_bounding_box(image[0])
    box = (..., *map(slice, low, high))
    head = image.as_tensor()[box]
    padded = torch.nn.functional.pad(head, [p for n in head.shape[:1:-1] for p in (0, -n % 8)])
    with torch.autocast("cpu", torch.bfloat16, "_bf16" in Path("/proc/cpuinfo").read_text()):
        found = model(padded.contiguous(memory_format=torch.channels_last_3d))
    logits = torch.full((1, 3, *image.shape[2:]), -9.0)
    logits[box] = found[..., *map(slice, head.shape[2:])]
    return logits


class Segment(BasicInferTask):
    """It answers with whole tumour."""

    def __init__(self, path, tuned):
        super().__init__(path, network(), InferType.SEGMENTATION, {"WT": 1}, 3, "SegResNet")
        self._tuned = tuned

    def pre_transforms(self, data=None):
        return reading("image")

    def inferer(self, data=None):
        if self._tuned:
            return Cropping()
        return SlidingWindowInferer((240, 240, 160), overlap=0.5)

    def post_transforms(self, data=None):
        return [
            t.Lambdad("pred", lambda x: (x[1:2] > 0).to(torch.uint8)),
            Restored("pred", "image"),
        ]


class Cropping(SimpleInferer):
    def __call__(self, inputs, network):
        return cropped(inputs, network)


class Clock:
    """Notes the first step, and ends the run after `seconds`."""

    def __init__(self, folder, seconds):
        self._folder, self._end = folder, time.time() + seconds

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine):
        (self._folder / "steps").write_text(str(engine.state.iteration))
        if time.time() > self._end:
            torch.save(engine.network.state_dict(), self._folder / "trained.pt")
            engine.terminate()


class Train(BasicTrainTask):
    """The request gives the crop's `size`, the learning `rate` and the `seconds`."""

    def __init__(self, folder):
        super().__init__(str(folder), "SegResNet", amp=False, disable_meta_tracking=True)
        self._folder = folder

    def network(self, context):
        return network()

    def optimizer(self, context):
        rate = context.request["rate"]
        return torch.optim.Adam(context.network.parameters(), rate, weight_decay=1e-5)

    def loss_function(self, context):
        return DiceLoss(sigmoid=True, squared_pred=True, smooth_nr=0, batch=True)

    def train_pre_transforms(self, context):
        keys, size = ("image", "label"), context.request["size"]
        crop = t.RandSpatialCropd(keys, size)
        if max(size) < 128:
            crop = t.RandCropByPosNegLabeld(keys, "label", size, 3, 1, 2, "image")
        return [
            *reading(*keys),
            t.ConvertToMultiChannelBasedOnBratsClassesd("label"),
            t.CropForegroundd(keys, "image", lambda x: x != 0)
            if max(size) < 128
            else t.Identityd(keys),
            crop,
            *(t.RandFlipd(keys, 0.5, axis) for axis in range(3)),
            t.RandScaleIntensityd("image", 0.1, 1),
            t.RandShiftIntensityd("image", 0.1, prob=1),
            t.CastToTyped("label", torch.float32),
            t.SelectItemsd(keys),
        ]

    def train_post_transforms(self, context):
        return [t.Activationsd("pred", sigmoid=True), t.AsDiscreted("pred", threshold=0.5)]

    def val_inferer(self, context):
        return SlidingWindowInferer((240, 240, 160), overlap=0.5)

    def train_handlers(self, context):
        return [Clock(self._folder, context.request["seconds"]), *super().train_handlers(context)]


class App(MONAILabelApp):
    def __init__(self, app_dir, studies, conf):
        self._folder = Path(conf["folder"])
        super().__init__(app_dir, studies, conf, "stock")

    def init_infers(self):
        untrained = self._folder / "untrained.pt"
        if not untrained.exists():
            torch.save(network().state_dict(), untrained)
        return {
            "cut": HistogramBasedGraphCut(),
            "fine": HistogramBasedGraphCut(pix_dim=(1.0, 1.0, 1.0)),
            "shipped": Segment(str(untrained), tuned=False),
            "tuned": Segment([str(untrained), str(self._folder / "trained.pt")], tuned=True),
        }

    def init_trainers(self):
        return {"segresnet": Train(self._folder)}
