"""One tile through a model: input channels in, layers of bytes out. Needs no GDAL."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import special
from torch import Tensor

from plumbmap.model import Calibration, Model
from plumbmap.networks.network import choose_device
from plumbmap.networks.sampling import Predictor, mean_logits
from plumbmap.settings import PredictSettings

DRY, POSSIBLE, LIKELY, SURE, NORMAL, EXCLUDED, NODATA = 0, 1, 2, 3, 4, 5, 255
Layers = dict[str, np.ndarray]
"""Each is ``(band, row, col)``."""


@dataclass(frozen=True, eq=False)
class TileModel:
    """``trust`` below 1 draws probabilities toward the best estimate's threshold, which keeps that estimate."""

    model: Model
    calibration: Calibration
    trust: float
    settings: PredictSettings
    mixed: bool = False
    """Whether the network may run in bfloat16."""

    @cached_property
    def predictor(self) -> Predictor:
        network = self.model.network.to(choose_device(self.settings.device))
        classes = len(self.model.description.classes)
        return Predictor(network, classes, self.settings.samples, self.settings.seed, self.mixed)

    @property
    def bands(self) -> dict[str, int]:
        classes = len(self.model.description.classes)
        own = {"probability": classes, "confidence": 1, "extent": 1} | ({"classes": 1} if classes > 1 else {})
        return own | dict.fromkeys(self.settings.layers, 1)

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, onto: Callable[[Tensor], Tensor]) -> Layers:
        """``onto`` takes a batch of network outputs to the pixels wanted: it crops the halo, and may resample."""
        x = torch.from_numpy(image)[None]
        if self.settings.layers:
            draws = [onto(logits) for logits in self.predictor.draws(x)]
            sampled = self.model.description.network.sampled
            layers = self._calibrated((mean_logits(iter(draws)) if sampled else onto(self.predictor.logits(x)))[0])
            samples = torch.cat([logits.logsumexp(1).sigmoid() for logits in draws])
            layers |= sample_layers(samples, self.settings)
        else:
            layers = self._calibrated(onto(self.predictor.logits(x))[0])
        return {name: layer.to(torch.uint8).cpu().numpy() for name, layer in layers.items()}

    def _calibrated(self, logits: Tensor) -> dict[str, Tensor]:
        calibration = self.calibration
        possible, best, sure = special.logit(calibration.thresholds(self.settings.certainty)).tolist()
        logit = logits.logsumexp(0, keepdim=True) if len(logits) > 1 else logits
        logit = logit * (calibration.slope * self.trust) + (best + (calibration.offset - best) * self.trust)
        found, p = logit >= best, logit.sigmoid().mul_(100)
        layers = {"extent": (logit >= possible).byte() + found + (logit >= sure)}
        if len(logits) == 1:
            percent = p.round_().byte()
            return layers | {"probability": percent, "confidence": torch.where(found, percent, 100 - percent)}
        percent = (p * (logits * calibration.slope).softmax(0)).round()
        top, winner = percent.max(0, keepdim=True)
        confidence = torch.where(found, top, 100 - p.round())
        return layers | {"probability": percent, "confidence": confidence, "classes": (winner + 1) * found}


def sample_layers(samples: Tensor, settings: PredictSettings) -> dict[str, Tensor]:
    """Hertel's layers, and two from information theory, from uncalibrated sigmoid outputs ``(sample, row, col)``."""
    above = (samples > 0.5).float().mean(0)
    agreement = torch.maximum(above, 1 - above)

    def spread() -> Tensor:
        low, high = np.quantile(samples.cpu(), [(1 - settings.interval) / 2, (1 + settings.interval) / 2], axis=0)
        return 100 * torch.from_numpy(high - low)

    def bits(p: Tensor) -> Tensor:
        return (torch.special.entr(p) + torch.special.entr(1 - p)) / np.log(2)

    recipes: dict[str, Callable[[], Tensor]] = {
        "spread": spread,
        "agreement": lambda: 100 * agreement,
        "envelope": lambda: (above > 0).float() + (above == 1),
        "certain": lambda: torch.where(agreement < settings.threshold - 1e-6, 1.0, 2.0 * (above > 0.5)),
        "entropy": lambda: 100 * bits(samples.mean(0)),
        "mutual_information": lambda: 100 * (bits(samples.mean(0)) - bits(samples).mean(0)).clamp(min=0),
    }
    return {name: recipes[name]().round()[None] for name in settings.layers}
