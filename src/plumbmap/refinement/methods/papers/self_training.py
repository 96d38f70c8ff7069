"""SelfDL: unlabelled patches that the last network is sure of join the training set."""

from __future__ import annotations

import numpy as np
import torch

from plumbmap.networks.network import class_log_probabilities
from plumbmap.refinement.estimate import Method
from plumbmap.refinement.survey import Look
from plumbmap.training.crops import Batch, Patch

CONFIDENCE, PATCH_PX = 0.95, 8


class SelfDL(Method):
    """A sure patch on labelled ground adds the features that it shows to the labels there."""

    iterates = True

    def revised(self, patch: Patch, look: Look | None) -> Patch:
        if look is None:
            return patch
        p = class_log_probabilities(look.predictors[0].logits(Batch.of(patch).image)).exp().cpu()
        confidence, winner = p.max(dim=1, keepdim=True)
        sure = torch.nn.functional.avg_pool2d(confidence, PATCH_PX)[0, 0].numpy() > CONFIDENCE
        sure = sure.repeat(PATCH_PX, 0).repeat(PATCH_PX, 1) & patch.weight
        found = winner[0].numpy() == np.arange(1, p.shape[1])[:, None, None]
        return patch._replace(
            target=np.where(sure & (patch.target.sum(0) < 0.5), found, patch.target).astype(np.float16)
        )
