"""Tiles through a model: input channels in, layers of bytes out. Needs no GDAL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from plumbmap.codes import NODATA
from plumbmap.models.model import Calibration, Model
from plumbmap.networks.architectures import Trim, trimmed
from plumbmap.networks.network import choose_device
from plumbmap.networks.sampling import Predictor, mean_logits
from plumbmap.settings import PredictSettings

Layers = dict[str, np.ndarray]
"""Each is ``(band, row, col)``."""
CARD_BYTES_A_TILE = 6 * 2**30
"""Four threads each have a batch on the card, and a tile of the widest network takes up to about a quarter of this."""


class Tile(NamedTuple):
    image: Tensor
    """A batch of one, channels last."""
    trim: Trim
    onto: Callable[[Tensor], Tensor]
    """Takes a batch of the network's trimmed outputs to the pixels wanted: it crops, and may resample."""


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

    @property
    def stored(self) -> dict[str, int]:
        """The layers and, for the printed maps, a picture of the input, which saves reading that twice."""
        return self.bands | ({"backdrop": 1} if self.settings.products else {})

    @property
    def batch(self) -> int:
        device = choose_device(self.settings.device)
        room = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        return self.settings.batch or min(max(room // CARD_BYTES_A_TILE, 1), 4)

    def __call__(self, tiles: Sequence[Tile]) -> list[Layers]:
        """Tiles of one shape pass through the network together."""
        kinds = [(tile.image.shape, tile.trim) for tile in tiles]
        found: dict[int, Layers] = {}
        for kind in set(kinds):
            alike = [i for i, own in enumerate(kinds) if own == kind]
            found |= dict(zip(alike, self._together([tiles[i] for i in alike])))
        return [found[i] for i in range(len(tiles))]

    @torch.inference_mode()
    def _together(self, tiles: Sequence[Tile]) -> list[Layers]:
        predictor, (x, trim, _) = self.predictor, tiles[0]
        x = torch.cat([tile.image for tile in tiles]) if len(tiles) > 1 else x
        draws = list(predictor.draws(x, trim)) if self.settings.layers else []
        sampled = self.model.description.network.sampled
        logits = mean_logits(iter(draws)) if draws and sampled else predictor.logits(x, trim)
        results = []
        for i, tile in enumerate(tiles):
            layers = self._calibrated(tile.onto(logits[i, None])[0])
            if draws:
                samples = torch.cat([tile.onto(draw[i, None]).logsumexp(1).sigmoid() for draw in draws])
                layers |= sample_layers(samples, self.settings)
            if self.settings.products:
                layers["backdrop"] = self._backdrop(tile)
            results.append({name: layer.to(torch.uint8).cpu().numpy() for name, layer in layers.items()})
        return results

    def _backdrop(self, tile: Tile) -> Tensor:
        """Four standard deviations either way of the first band that is always there."""
        inputs = self.model.description.inputs
        channel = inputs.channels_of([band for band in inputs.bands if not band.optional])[0]
        kept = trimmed(tile.image[:, channel, None], tile.trim, 1).float()
        return (tile.onto(kept)[0] * 32).add_(128).clamp_(0, NODATA - 1)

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
