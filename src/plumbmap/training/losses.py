"""Losses on soft targets. A pixel of weight 0 changes neither the loss nor its gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from plumbmap.networks.network import class_log_probabilities
from plumbmap.training.crops import Batch

LossFunction = Callable[[Tensor, Batch], Tensor]
MIXES = {"entropy": (1.0, 0.0), "dice": (0.0, 1.0), "both": (1.0, 0.5)}
"""The shares of cross-entropy and of Dice."""
RIPPLE_SHARE = 0.5
RIPPLE_CELLS = 4
"""A ripple is measured in squares of this many 2 x 2 cells a side."""


def cross_entropy(log_p: Tensor, target: Tensor) -> Tensor:
    """He et al. Eq. 5 at each pixel, with its sign and its log(1 - p) put right."""
    return -(target * log_p[:, 1:]).sum(1, keepdim=True) - (1 - target.sum(1, keepdim=True)) * log_p[:, :1]


def ripple(logits: Tensor) -> Tensor:
    """The mean squared amplitude of patterns that repeat every two pixels.

    The compact network's head has its own weights for each pixel of a 2 x 2 cell. Where the class is unlikely nothing
    else keeps them alike, and the edge of the maximum extent breaks up into a chequerboard.
    """
    # Slices, since pooling one channel takes a quarter of a whole training step.
    rows = logits[..., :-2, :] + 2 * logits[..., 1:-1, :] + logits[..., 2:, :]
    blurred = (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16
    detail = logits[..., 1:-1, 1:-1] - blurred
    down, across = (length // (2 * RIPPLE_CELLS) for length in detail.shape[-2:])
    squares = detail[..., : down * 2 * RIPPLE_CELLS, : across * 2 * RIPPLE_CELLS]
    by_phase = squares.reshape(-1, RIPPLE_CELLS, 2, across, RIPPLE_CELLS, 2)
    return by_phase.mean(1).mean(-2).square().mean()


def dice(p: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """1 - (2 sum(p t) + 1) / (sum(p + t) + 1) over the whole batch, averaged over the classes."""
    shared = (p * target * weight).sum((0, 2, 3))
    both = ((p + target) * weight).sum((0, 2, 3))
    return (1 - (2 * shared + 1) / (both + 1)).mean()


def with_missed(target: Tensor, p: Tensor, p_background: Tensor, label_noise: Tensor) -> Tensor:
    """Doubtful background takes the chance that it really is the class, given that it was labelled otherwise."""
    missed = p * label_noise
    missed = missed / (missed.sum(1, keepdim=True) + p_background + 1e-9)
    return target + (1 - target.sum(1, keepdim=True)) * missed


@dataclass(frozen=True)
class Loss:
    """Outputs past the first ``classes`` are independent yes-or-no maps, and always take cross-entropy."""

    classes: int
    mix: str = "entropy"
    smooth: bool = False
    """Whether to add the penalty on `ripple`."""

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        """The weighted mean over the batch's pixels."""
        entropy_share, dice_share = MIXES[self.mix]
        weight = batch.weight
        n = self.classes
        targets = torch.where(weight > 0, batch.target, 0)
        target = targets[:, :n]
        log_p = class_log_probabilities(logits[:, :n])
        p = log_p[:, 1:].exp()
        if batch.label_noise.any():
            target = with_missed(target, p.detach(), log_p[:, :1].detach().exp(), batch.label_noise)
        per_pixel = entropy_share * cross_entropy(log_p, target)
        if logits.shape[1] > n:
            extra = F.binary_cross_entropy_with_logits(logits[:, n:], targets[:, n:], reduction="none")
            per_pixel = per_pixel + extra.sum(1, keepdim=True)
        loss = (per_pixel * weight).sum() / weight.sum().clamp(min=1)
        if dice_share:
            loss = loss + dice_share * dice(p, target, weight)
        return loss + RIPPLE_SHARE * ripple(logits) if self.smooth else loss
