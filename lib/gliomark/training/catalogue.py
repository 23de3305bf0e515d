"""The models that can be trained. Their recipes are imported only when one is run."""

from dataclasses import dataclass

from gliomark.errors import NotFoundError
from gliomark.training.options import MultiStreamOptions, Options, SUNetOptions


@dataclass(frozen=True)
class Trainable:
    description: str
    options: type[Options]
    recipe: str


MODELS = {
    "auto": Trainable(
        "A 3D U-Net that learns from any mix of ellipses, scribbles and final labels",
        Options,
        "gliomark.training.auto:AutoRecipe",
    ),
    "multistream": Trainable(
        "A 2D U-Net for each sequence, trained on ellipses and refined on a few final labels",
        MultiStreamOptions,
        "gliomark.training.multistream:MultiStreamRecipe",
    ),
    "sunet": Trainable(
        "A shallow U-Net on FLAIR and T1ce, whose encoders are FLIM filters made from scribbles",
        SUNetOptions,
        "gliomark.training.sunet:SUNetRecipe",
    ),
}


def trainable(name: str) -> Trainable:
    if name not in MODELS:
        raise NotFoundError(f"There is no model {name!r}. The models are: {', '.join(MODELS)}.")
    return MODELS[name]
