"""Losses for targets that may leave a voxel, or only its tissue, unknown."""

from functools import cache

import torch
from torch import Tensor

from gliomark.marks.regions import TISSUES, Region

_EPSILON = 1e-6


@cache
def _allowed(classes: int, device: torch.device) -> Tensor:
    """(classes, codes): 1 where a target code admits a class. Unknown admits them all."""
    table = torch.zeros(classes, max(Region) + 1)
    table[:, 0] = 1
    table[0, Region.BACKGROUND] = 1
    table[1:, Region.WHOLE_TUMOR] = 1
    for tissue in TISSUES:
        table[min(tissue, classes - 1), tissue] = 1
    return table.to(device)


def partial_losses(
    logits: Tensor, target: Tensor, tumour_weight: float = 1
) -> tuple[Tensor, Tensor]:
    """Cross-entropy and soft Dice loss of logits (B, classes, ...) against region codes (B, ...).

    A voxel counts only for what its code settles: an unknown one gets no gradient, and tumour of
    unknown tissue prefers no tissue. Dice is of the whole batch.
    """
    classes = logits.shape[1]
    codes = target.flatten().int()
    probabilities = logits.movedim(1, 0).reshape(classes, -1).contiguous().float().softmax(0)
    allowed = _allowed(classes, logits.device).index_select(1, codes)
    known = codes != 0
    weights = known * torch.where(codes == Region.BACKGROUND, 1.0, tumour_weight)
    likelihood = (probabilities * allowed).sum(0)
    cross_entropy = -((likelihood + _EPSILON).log() * weights).sum() / weights.sum().clamp(min=1)

    def overlap(predicted: Tensor, true: Tensor, counted: Tensor) -> Tensor:
        ours, theirs = predicted * counted, true * counted
        return (2 * (ours * theirs).sum() + 1) / (ours.sum() + theirs.sum() + 1)

    # The nested regions that are scored: whole tumour, core and enhancing tumour.
    dice = overlap(1 - probabilities[0], 1 - allowed[0], known)
    if classes > 2:
        core, enhancing = Region.NECROTIC_CORE, Region.ENHANCING_TUMOR
        divided = known & (codes != Region.WHOLE_TUMOR)
        inner = overlap(probabilities[enhancing], allowed[enhancing], divided) + overlap(
            probabilities[core] + probabilities[enhancing],
            allowed[core] + allowed[enhancing],
            divided,
        )
        shown = (divided & (codes != Region.BACKGROUND)).any()
        dice = torch.where(shown, (dice + inner) / 3, dice)
    return cross_entropy, 1 - dice


def cross_entropy_and_dice(logits: Tensor, target: Tensor) -> Tensor:
    return torch.stack(partial_losses(logits, target)).mean()
