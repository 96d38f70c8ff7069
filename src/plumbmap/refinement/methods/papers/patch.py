"""PatchDL, after Mnih and Hinton (2012): each label patch is the true one under one of nine shifts."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from plumbmap.networks.network import class_log_probabilities
from plumbmap.refinement.methods.papers.base import Relabelling
from plumbmap.training.crops import Batch
from plumbmap.training.losses import LossFunction, cross_entropy
from plumbmap.training.trainer import Trainer

PATCH_PX = 16
SHIFT_PX = 5
"""Both as He et al. set them."""


@dataclass(frozen=True)
class ShiftedLoss:
    """The labels' likelihood marginalised over shifts of the prediction, patch by patch.

    The prediction is what moves, so that every shift explains the same label pixels and none wins by hiding the line.
    """

    classes: int

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        log_p = F.pad(class_log_probabilities(logits), (SHIFT_PX,) * 4, mode="replicate")
        rows, cols = logits.shape[-2:]
        target = torch.where(batch.weight > 0, batch.target, 0)
        starts = (0, SHIFT_PX, 2 * SHIFT_PX)
        costs = [cross_entropy(log_p[..., r : r + rows, c : c + cols], target) for r in starts for c in starts]
        by_patch = F.avg_pool2d(torch.cat(costs, dim=1) * batch.weight, PATCH_PX, divisor_override=1)
        log_likelihood = torch.logsumexp(-by_patch, dim=1) - torch.log(torch.tensor(float(len(costs))))
        return -log_likelihood.sum() / batch.weight.sum().clamp(min=1)


class PatchDL(Relabelling):
    """Starts from the plain model, without which the shifts cannot be told apart."""

    def next_trainer(self, number: int) -> Trainer:
        return self.trainer if number else super().next_trainer(number)

    def loss(self, number: int) -> LossFunction:
        return ShiftedLoss(self.learner.classes) if number else super().loss(number)
