"""Tiles through a model: input channels in, layers of bytes out. Needs no GDAL."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from plumbmap.codes import EXCLUDED, LIKELY, NODATA, NORMAL
from plumbmap.inference.precision import true_float32
from plumbmap.inference.samples import sample_layers
from plumbmap.models.calibration import any_class, calibrated_logit, class_shares, extent_codes, tempered
from plumbmap.models.model import Calibration, Model
from plumbmap.networks.architectures import Trim, trimmed
from plumbmap.networks.network import choose_device
from plumbmap.networks.sampling import Predictor, mean_logits
from plumbmap.settings import PredictSettings

Layers = dict[str, np.ndarray]
"""Each is ``(band, row, col)``."""
CARD_BYTES_A_TILE = 6 * 2**30
"""Four threads each have a batch on the card, and a tile of the widest network takes up to about a quarter of this."""
LARGEST_BATCH = 4
MID_GREY = 128
GREYS_PER_STD = 32
"""So that the backdrop's bytes span four standard deviations either way."""


class Tile(NamedTuple):
    """What the network needs for one window."""

    image: Tensor
    """A batch of one, channels last."""
    trim: Trim
    onto: Callable[[Tensor], Tensor]
    """Takes a batch of the network's trimmed outputs to the pixels wanted: it crops, and may resample."""
    revise: Callable[[Tensor], Tensor] | None = None
    """Takes the calibrated logit to the bands of `Context.revised`, before ``onto``."""
    before: Tensor | None = None
    """The backdrop of the first earlier scene."""


class Earlier(NamedTuple):
    """What is kept of an earlier scene's tile."""

    logit: Tensor
    """Calibrated, and before ``onto``."""
    backdrop: Tensor


@dataclass(frozen=True, eq=False)
class TileModel:
    """A model with all that turns its outputs into layers."""

    model: Model
    calibration: Calibration
    trust: float
    """Below 1, probabilities are drawn toward the best estimate's threshold."""
    settings: PredictSettings
    mixed: bool = False
    """Whether the network may run in bfloat16 or TF32."""
    backdrops: int = 1
    """The scenes that a picture is kept of: the input, and the first earlier scene if there is one."""

    @cached_property
    def predictor(self) -> Predictor:
        """Made where it is first used, which may be a worker, from a copy: the caller's model stays on its device."""
        network = copy.deepcopy(self.model.network).to(choose_device(self.settings.device))
        classes = len(self.model.description.classes)
        return Predictor(network, classes, self.settings.samples, self.settings.seed, self.mixed)

    @property
    def bands(self) -> dict[str, int]:
        """The layers that are published, with the number of bands of each."""
        classes = len(self.model.description.classes)
        bands = {"probability": classes, "confidence": 1, "extent": 1}
        if classes > 1:
            bands["classes"] = 1
        return bands | dict.fromkeys(self.settings.layers, 1)

    @property
    def stored(self) -> dict[str, int]:
        """The layers and, for the maps and the page, pictures of the scenes, which saves reading them twice."""
        return self.bands | {"backdrop": self.backdrops} if self.settings.products else self.bands

    @property
    def batch(self) -> int:
        """Tiles in one pass. This machine's card says nothing about a cluster's workers."""
        device = choose_device(self.settings.device)
        if self.settings.batch or self.settings.scheduler or device.type != "cuda":
            return self.settings.batch or 1
        room = torch.cuda.get_device_properties(device).total_memory // CARD_BYTES_A_TILE
        return min(max(room, 1), LARGEST_BATCH)

    def __call__(self, tiles: Sequence[Tile]) -> list[Layers]:
        """Tiles of one shape pass through the network together."""
        kinds = [(tile.image.shape, tile.trim) for tile in tiles]
        found: dict[int, Layers] = {}
        with self._precision():
            for kind in set(kinds):
                alike = [i for i, own in enumerate(kinds) if own == kind]
                found.update(zip(alike, self._together([tiles[i] for i in alike])))
        return [found[i] for i in range(len(tiles))]

    def _precision(self) -> AbstractContextManager[None]:
        return nullcontext() if self.mixed else true_float32

    @torch.inference_mode()
    def earlier(self, tile: Tile, valid: np.ndarray, bands: int) -> Earlier:
        """A tile of an earlier scene that has so many bands, and data where its image is ``valid``."""
        with self._precision():
            logits = self.predictor.logits(tile.image, tile.trim)
        logit = calibrated_logit(any_class(logits[0]), self.model.description.variant(bands).calibration)
        greys = self._greys(tile)
        if not valid.all():
            seen = tile.onto(trimmed(torch.from_numpy(valid)[None, None], tile.trim, 1).float())[0] > 0.5
            greys.masked_fill_(~seen, NODATA)
        return Earlier(logit, greys)

    @torch.inference_mode()
    def _together(self, tiles: Sequence[Tile]) -> list[Layers]:
        trim = tiles[0].trim
        images = torch.cat([tile.image for tile in tiles]) if len(tiles) > 1 else tiles[0].image
        draws = list(self.predictor.draws(images, trim)) if self.settings.layers else []
        if draws and self.model.description.network.sampled:
            logits = mean_logits(iter(draws))
        else:
            logits = self.predictor.logits(images, trim)
        return [self._layers(tile, logits[i, None], [draw[i, None] for draw in draws]) for i, tile in enumerate(tiles)]

    def _layers(self, tile: Tile, logits: Tensor, draws: Sequence[Tensor]) -> Layers:
        layers = self._revised(tile, logits)
        if draws:
            samples = torch.cat([tile.onto(draw).logsumexp(1).sigmoid() for draw in draws])
            layers |= sample_layers(samples, self.settings)
        if self.settings.products:
            greys = self._greys(tile)
            layers["backdrop"] = greys if tile.before is None else torch.cat([greys, tile.before])
        return {name: layer.to(torch.uint8).cpu().numpy() for name, layer in layers.items()}

    def _greys(self, tile: Tile) -> Tensor:
        """The first band that is always there."""
        inputs = self.model.description.inputs
        channel = inputs.channels_of([band for band in inputs.bands if not band.optional])[0]
        kept = trimmed(tile.image[:, channel, None], tile.trim, 1).to(torch.float32, copy=True)
        return tile.onto(kept)[0].mul_(GREYS_PER_STD).add_(MID_GREY).clamp_(0, NODATA - 1).byte()

    def _revised(self, tile: Tile, logits: Tensor) -> dict[str, Tensor]:
        """The published layers, with whatever the terrain and earlier scenes add."""
        calibration = tempered(self.calibration, self.trust)
        placed = tile.onto(logits)[0]
        if tile.revise is None:
            return self._published(calibrated_logit(any_class(placed), calibration), placed)
        bands = tile.revise(calibrated_logit(any_class(logits[0]), calibration))
        logit, *marks = tile.onto(bands[None])[0].split(1)
        layers = self._published(logit, placed)
        for code, marked in zip((NORMAL, EXCLUDED), marks):
            layers["extent"][(marked > 0.5) & (layers["extent"] < LIKELY)] = code
        return layers

    def _published(self, logit: Tensor, logits: Tensor) -> dict[str, Tensor]:
        """From the calibrated logit of any class, and the network's logits of each."""
        extent = extent_codes(logit, self.calibration, self.settings.certainty)
        found = extent >= LIKELY
        percent = logit.sigmoid().mul_(100)
        if len(logits) == 1:
            percent = percent.round_().byte()
            confidence = found * percent + ~found * (100 - percent)  # several times as quick as `where`
            return {"extent": extent, "probability": percent, "confidence": confidence}
        by_class = (percent * class_shares(logits, self.calibration)).round()
        top, winner = by_class.max(0, keepdim=True)
        return {
            "extent": extent,
            "probability": by_class,
            "confidence": torch.where(found, top, 100 - percent.round()),
            "classes": (winner + 1) * found,
        }
