"""PatchDL, after Mnih and Hinton (2012): each label patch is the true one under one of nine shifts."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from plumbmap.networks.network import class_log_probabilities
from plumbmap.refinement.estimate import Method
from plumbmap.training.crops import Batch
from plumbmap.training.losses import LossFunction, cross_entropy

PATCH_PX, SHIFT_PX = 16, 5


@dataclass(frozen=True)
class ShiftedLoss:
    """The labels' likelihood marginalised over shifts of the prediction, patch by patch.

    The prediction is what moves, so that every shift explains the same label pixels and none wins by hiding the line.
    """

    classes: int

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        log_p = F.pad(class_log_probabilities(logits), (SHIFT_PX,) * 4, mode="replicate")
        rows, cols = logits.shape[-2:]
        target, starts = torch.where(batch.weight > 0, batch.target, 0), (0, SHIFT_PX, 2 * SHIFT_PX)
        costs = [cross_entropy(log_p[..., r : r + rows, c : c + cols], target) for r in starts for c in starts]
        by_patch = F.avg_pool2d(torch.cat(costs, dim=1) * batch.weight, PATCH_PX, divisor_override=1)
        return -(torch.logsumexp(-by_patch, dim=1) - torch.log(torch.tensor(9.0))).sum() / batch.weight.sum().clamp(
            min=1
        )


class PatchDL(Method):
    """Starts from the plain model, without which the shifts cannot be told apart."""

    iterates = True
    fresh = False

    def loss(self, classes: int, round_number: int) -> LossFunction:
        return ShiftedLoss(classes) if round_number else super().loss(classes, round_number)
