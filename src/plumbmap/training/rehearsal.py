"""Learning that some ground is dry, without forgetting water.

Labels that hold no water are best fitted by calling everything dry. So the model also sees the rest of the scene's
water, and simulated water, and must say of them what the starting model says.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor

from plumbmap.models.calibration import calibrated_logit
from plumbmap.models.model import Calibration, Description, Model
from plumbmap.networks.sampling import Predictor
from plumbmap.training.adaptation import scene_sample
from plumbmap.training.crops import Batch, Crops
from plumbmap.training.dataset import Cell

SCENE_WEIGHT = 0.7
"""Of unlabelled ground, against labelled. Where the two look alike, the labels win."""
DRY_ENOUGH = 0.25
"""Labelled ground is taught no lower probability. Else all land would push, and faint water would be lost."""
PIXELS_AN_ANCHOR = 256
POND_SIGMAS_PX = (3, 30)
SHORE_STEEPNESS = (1, 20)
WATER_DB = ((-25, -15), (-31, -22))
"""The ranges of VV and of VH."""
SPECKLE_PX = 3
"""What varies within this distance is speckle, and stays when ground is flooded."""


def can_rehearse(description: Description) -> bool:
    """Whether `Rehearsal` knows what the model's class looks like."""
    return description.classes == ("water",) and description.inputs.names[0] == "vv"


@dataclass(frozen=True)
class Rehearsal:
    """Batches of labelled dry ground, of the same flooded, and of unlabelled ground that the start takes for water."""

    dry: Crops
    elsewhere: Crops
    start: Predictor
    calibration: Calibration

    @classmethod
    def of(cls, dry: Crops, cells: Sequence[Cell], start: Model) -> Rehearsal:
        """From the crops of the labelled ``cells``, and a sample of their scenes."""
        description = start.description
        patches = scene_sample(cells, description)
        calibration = description.variant(len(cells[0].chip.scene.names)).calibration
        rehearsal = cls(dry, dry, Predictor(start.network, 1), calibration)
        wet = [np.argwhere(rehearsal._said(Batch.of(patch).image)[0, 0].numpy() > 0.5) for patch in patches]
        anchors = np.concatenate([np.insert(own[::PIXELS_AN_ANCHOR], 0, i, axis=1) for i, own in enumerate(wet)])
        elsewhere = replace(dry, patch=patches.__getitem__, anchors=anchors) if len(anchors) else dry
        return replace(rehearsal, elsewhere=elsewhere)

    def __call__(self, rng: np.random.Generator) -> Batch:
        """Draw a batch, with a third of each kind."""
        third = self.dry.count // 3
        dry, flooded, elsewhere = (replace(crops, count=third)(rng) for crops in (self.dry, self.dry, self.elsewhere))
        wet = torch.stack([self._flood(image, rng) for image in flooded.image])
        unlabelled = elsewhere.image[:, self.dry.inputs.valid_channel, None] * (elsewhere.weight == 0)
        image = torch.cat([dry.image, flooded.image, elsewhere.image])
        taught = torch.cat([dry.weight, flooded.weight * (1 - wet), 0 * unlabelled])
        kept = torch.cat([0 * dry.weight, wet, SCENE_WEIGHT * unlabelled])
        said = self._said(image)
        target = torch.where(taught > 0, said.clamp(max=DRY_ENOUGH), said)
        return Batch(image, target, taught + kept, torch.zeros(len(image), 1, 1, 1))

    def _said(self, images: Tensor) -> Tensor:
        """The starting model's probability, with even odds at the best estimate's threshold."""
        logit = calibrated_logit(self.start.logits(images).cpu(), self.calibration)
        return (logit - special.logit(self.calibration.best)).sigmoid()

    def _flood(self, image: Tensor, rng: np.random.Generator) -> Tensor:
        """Put water into a crop, and return where.

        It keeps the scene's own speckle, or the network would learn to tell simulated water from real.
        """
        inputs = self.dry.inputs
        valid = image[inputs.valid_channel].numpy()
        surface = ndimage.gaussian_filter(rng.standard_normal(valid.shape), rng.uniform(*POND_SIGMAS_PX))
        depth = (surface - np.quantile(surface, rng.uniform())) / surface.std()
        wet = np.clip(depth * np.exp(rng.uniform(*np.log(SHORE_STEEPNESS))), 0, 1) * valid
        for channel, scaling, levels in zip(image.numpy(), inputs.scaling, WATER_DB):
            if channel.any():  # else it is an optional band that this crop lacks
                total, share = ndimage.gaussian_filter([channel, valid], SPECKLE_PX, axes=(1, 2))
                level = total / np.maximum(share, 1e-3)
                water, floor = (
                    (decibels - scaling.mean) / scaling.std for decibels in (rng.uniform(*levels), scaling.low)
                )
                channel[:] = np.maximum(channel + wet * np.minimum(water - level, 0), floor)
        return torch.from_numpy(wet > 0)[None].float()
