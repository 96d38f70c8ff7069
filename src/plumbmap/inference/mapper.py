"""The pure block function of prediction: windows of the input's grid in, their layers out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plumbmap.codes import EXCLUDED, NODATA, NORMAL
from plumbmap.errors import InputError
from plumbmap.grid import Grid, Window, apply
from plumbmap.inference.tile import Layers, Tile, TileModel
from plumbmap.models import familiarity
from plumbmap.models.model import Model
from plumbmap.models.reading import as_trained, channels
from plumbmap.notices import warn
from plumbmap.scenes.scene import Scene
from plumbmap.scenes.source import spread
from plumbmap.settings import PredictSettings

MIXED_ABOVE_PX = 8_000_000
"""Below this, bfloat16 would save under a second, which is not worth a map that differs between machines."""


class Mask(Protocol):
    def read(self, window: Window) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Mapper:
    given: Scene
    """With the model's bands, on the input's own grid."""
    working: Scene
    """As the model reads it."""
    tile_model: TileModel
    unfamiliar: float
    normal: Mask | None = None
    excluded: Mask | None = None

    @classmethod
    def plan(cls, scene: Scene, model: Model, settings: PredictSettings) -> Mapper:
        description, inputs = model.description, model.description.inputs
        if settings.layers and description.network.uncertainty == "none":
            raise InputError("The sample layers need a model with uncertainty; this one has --uncertainty none.")
        working = as_trained(scene, description)
        if len(working.names) < len(inputs.bands):
            warn(
                "%s lacks %s, so the map is less sure than it could be.",
                scene.label,
                ", ".join(inputs.optional).upper(),
            )
        variant = description.variant(len(working.names))
        if not variant.calibration.pixels:
            warn("The model was never calibrated, so its probabilities and extents promise nothing.")
        squares = np.stack([channels(working, inputs, window) for window in spread(working.grid, 6)])
        share = familiarity.unfamiliar_share(familiarity.describe(squares, inputs), variant.familiar)
        if (trust := familiarity.trust(share)) < 1:
            warn(
                "%.0f%% of %s looks unlike the model's training data. Confidence has been lowered and the extents "
                "widened. Check the units and the bands, or adapt the model with local labels.",
                100 * share, scene.label,
            )  # fmt: skip
        passes = settings.samples if description.network.sampled else 1
        mixed = not settings.float32 and passes * math.prod(working.grid.shape) > MIXED_ABOVE_PX
        return cls(
            working.on(scene.grid), working, TileModel(model, variant.calibration, trust, settings, mixed), share
        )

    @property
    def grid(self) -> Grid:
        return self.given.grid

    @property
    def tile_size(self) -> int:
        """Smaller than asked for where the model reads finer pixels than the scene has, is wide, or keeps samples."""
        settings, trunk = self.tile_model.settings, self.tile_model.model.network.trunk
        shrink = max(self.grid.pixel_size / self.working.grid.pixel_size, 2 / trunk.shrink)
        if self.tile_model.model.description.network.sampled:  # slow tiles, which must be shared out evenly
            shrink = max(shrink, 1.5)
        return max(int(settings.tile / max(shrink, (settings.samples / 16) ** 0.5 * bool(settings.layers))), 16)

    def __call__(self, windows: Sequence[Window]) -> list[Layers]:
        read = [self._read(window) for window in windows]
        mapped = iter(self.tile_model([tile for tile, valid in read if valid.any()]))
        return [
            self._masked(next(mapped), valid, window) if valid.any() else self._blank(window)
            for window, (_, valid) in zip(windows, read)
        ]

    def _read(self, window: Window) -> tuple[Tile, np.ndarray]:
        """What the network needs for a window, and where the window has data."""
        trunk = self.tile_model.model.network.trunk
        part, grid = self.grid.part(window), self.working.grid
        same = grid.aligned(self.grid)
        wanted = grid.covering(part).grown(2 * (not same))
        # Every tile lies on one lattice and has the network's whole reach around it, so that tiling leaves no trace.
        kept, source = (
            wanted.grown(halo).snapped(trunk.stride).overlap(grid.window.snapped(trunk.stride))
            for halo in (0, trunk.halo)
        )
        image, valid = self._image(source)
        top, left = kept.row - source.row, kept.col - source.col
        trim = top, left, source.height - kept.height - top, source.width - kept.width - left
        if same:
            valid = wanted.cut(valid, source)
            return Tile(image, trim, partial(wanted.cut, outer=kept)), valid  # type: ignore[arg-type]
        return Tile(image, trim, _resampler(grid.part(kept), part)), np.isfinite(self.given.read(window)[0])

    def _image(self, window: Window) -> tuple[Tensor, np.ndarray]:
        """The channels as the network takes them, made in strips that stay in the processor's cache; and validity."""
        inputs, dtype = self.tile_model.model.description.inputs, self.tile_model.predictor.dtype
        values = self.working.read(outer := window.grown(inputs.halo))
        image = torch.empty((1, inputs.channels, *window.shape), dtype=dtype, memory_format=torch.channels_last)
        rows = 64 + 16 * inputs.halo
        for row in range(0, window.height, rows):
            strip = Window(window.row + row, window.col, rows, window.width).overlap(window)
            around = strip.grown(inputs.halo)
            prepared = strip.cut(inputs.prepare(around.cut(values, outer), self.working.names), around)
            for target, channel in zip(image[0, :, row : row + rows], torch.from_numpy(prepared).to(dtype)):
                target.copy_(channel)  # quicker than all channels at once
        return image, np.isfinite(window.cut(values[0], outer))

    def _blank(self, window: Window) -> Layers:
        return {name: np.full((n, *window.shape), NODATA, np.uint8) for name, n in self.tile_model.stored.items()}

    def _masked(self, layers: Layers, valid: np.ndarray, window: Window) -> Layers:
        if self.normal:
            layers["extent"][:, self.normal.read(window)] = NORMAL
        excluded = valid & self.excluded.read(window) if self.excluded else np.zeros_like(valid)
        if (blank := ~valid | excluded).any():
            for layer in layers.values():
                np.copyto(layer, NODATA, where=blank)
            layers["extent"][:, excluded] = EXCLUDED
        return layers


def _resampler(source: Grid, target: Grid) -> Callable[[Tensor], Tensor]:
    centres = np.indices(target.shape)[::-1].transpose(1, 2, 0) + 0.5
    where = apply(~source.transform @ target.transform, centres) / source.shape[::-1] * 2 - 1
    grid = torch.from_numpy(where.astype(np.float32))[None]
    return lambda x: F.grid_sample(x, grid.to(x.device), padding_mode="border", align_corners=False)
