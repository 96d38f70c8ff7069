"""SelfDL: unlabelled patches that the last network is sure of join the training set."""

import numpy as np
import torch

from plumbmap.networks.network import class_log_probabilities
from plumbmap.refinement.methods.papers.base import Relabelling
from plumbmap.training.crops import Batch, Patch

CONFIDENCE = 0.95
"""As He et al. set it."""
PATCH_PX = 8


class SelfDL(Relabelling):
    """A sure patch on labelled ground adds the features that it shows to the labels there."""

    def revised(self, patch: Patch) -> Patch:
        if self.predictions is None:
            return patch
        p = class_log_probabilities(self.predictions.predictors[0].logits(Batch.of(patch).image)).exp().cpu()
        confidence, winner = p.max(dim=1, keepdim=True)
        sure = torch.nn.functional.avg_pool2d(confidence, PATCH_PX)[0, 0].numpy() > CONFIDENCE
        sure = sure.repeat(PATCH_PX, 0).repeat(PATCH_PX, 1) & patch.weight
        found = winner[0].numpy() == np.arange(1, p.shape[1])[:, None, None]
        return patch._replace(
            target=np.where(sure & (patch.target.sum(0) < 0.5), found, patch.target).astype(np.float16)
        )
