"""Losses on soft targets. A pixel of weight 0 changes neither the loss nor its gradient."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from plumbmap.networks.network import class_log_probabilities
from plumbmap.training.crops import Batch

LossFunction = Callable[[Tensor, Batch], Tensor]
MIXES = {"entropy": (1.0, 0.0), "dice": (0.0, 1.0), "both": (1.0, 0.5)}
RIPPLE_SHARE = 0.5


def cross_entropy(log_p: Tensor, target: Tensor) -> Tensor:
    """He et al. Eq. 5 at each pixel, with its sign and its log(1 - p) put right."""
    return -(target * log_p[:, 1:]).sum(1, keepdim=True) - (1 - target.sum(1, keepdim=True)) * log_p[:, :1]


def ripple(logits: Tensor) -> Tensor:
    """The mean squared amplitude of patterns that repeat every two pixels.

    The compact network's head has its own weights for each pixel of a 2 x 2 cell. Where the class is unlikely nothing
    else keeps them alike, and the edge of the maximum extent breaks up into a chequerboard.
    """
    detail = logits[..., 1:-1, 1:-1] - F.avg_pool2d(F.avg_pool2d(logits, 2, 1), 2, 1)
    return F.avg_pool2d(F.pixel_unshuffle(detail, 2), 4).square().mean()


@dataclass(frozen=True)
class Loss:
    """Outputs past the first ``classes`` are independent yes-or-no maps, and always take cross-entropy."""

    classes: int
    mix: str = "entropy"
    smooth: bool = False

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        entropy_share, dice_share = MIXES[self.mix]
        weight, n = batch.weight, self.classes
        targets = torch.where(weight > 0, batch.target, 0)
        log_p, target = class_log_probabilities(logits[:, :n]), targets[:, :n]
        p = log_p[:, 1:].exp()
        if batch.label_noise.any():
            # Doubtful background takes the chance that it really is the class, given that it was labelled otherwise.
            missed = p.detach() * batch.label_noise
            missed = missed / (missed.sum(1, keepdim=True) + log_p[:, :1].detach().exp() + 1e-9)
            target = target + (1 - target.sum(1, keepdim=True)) * missed
        per_pixel = entropy_share * cross_entropy(log_p, target)
        if logits.shape[1] > n:
            extra = F.binary_cross_entropy_with_logits(logits[:, n:], targets[:, n:], reduction="none")
            per_pixel = per_pixel + extra.sum(1, keepdim=True)
        loss = (per_pixel * weight).sum() / weight.sum().clamp(min=1)
        if dice_share:
            shared, both = ((x * weight).sum((0, 2, 3)) for x in (p * target, p + target))
            loss = loss + dice_share * (1 - (2 * shared + 1) / (both + 1)).mean()
        return loss + RIPPLE_SHARE * ripple(logits) if self.smooth else loss
