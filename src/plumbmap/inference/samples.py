"""Layers that describe how the draws of a network's weights differ."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from plumbmap.settings import PredictSettings

ROUNDING = 1e-6
"""Lets an agreement of 9 in 10, in float32, reach a threshold of 0.9."""


def sample_layers(samples: Tensor, settings: PredictSettings) -> dict[str, Tensor]:
    """Hertel's layers, and two from information theory, from uncalibrated sigmoid outputs ``(sample, row, col)``."""
    above = (samples > 0.5).float().mean(0)
    agreement = torch.maximum(above, 1 - above)
    recipes: dict[str, Callable[[], Tensor]] = {
        "spread": lambda: 100 * _spread(samples, settings.interval),
        "agreement": lambda: 100 * agreement,
        "envelope": lambda: (above > 0).float() + (above == 1),
        "certain": lambda: torch.where(agreement < settings.threshold - ROUNDING, 1.0, 2.0 * (above > 0.5)),
        "entropy": lambda: 100 * _entropy(samples.mean(0)),
        "mutual_information": lambda: 100 * _mutual_information(samples),
    }
    return {name: recipes[name]().round()[None] for name in settings.layers}


def _spread(samples: Tensor, interval: float) -> Tensor:
    """The width of the central interval."""
    low, high = np.quantile(samples.cpu(), [(1 - interval) / 2, (1 + interval) / 2], axis=0)
    return torch.from_numpy(high - low)


def _entropy(p: Tensor) -> Tensor:
    """H(p) = -p log2(p) - (1 - p) log2(1 - p), in bits."""
    return (torch.special.entr(p) + torch.special.entr(1 - p)) / np.log(2)


def _mutual_information(samples: Tensor) -> Tensor:
    """H(mean p) - mean H(p)."""
    return (_entropy(samples.mean(0)) - _entropy(samples).mean(0)).clamp(min=0)
