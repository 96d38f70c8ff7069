"""Revising the network's map of water by the terrain and by earlier scenes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from affine import Affine
from scipy import special
from torch import Tensor

from plumbmap.grid import Window
from plumbmap.inference import change, terrain
from plumbmap.inference.filters import BLOCK_PX, from_blocks
from plumbmap.inference.tile import TileModel
from plumbmap.scenes.scene import Scene

STRIP_ROWS = 576
"""Dates are compared on at most so many rows at a time, halo included, since that takes some thirty arrays."""


@dataclass(frozen=True, eq=False)
class Context:
    """A scene with its earlier scenes and its DEM, all on the grid that the model reads."""

    scene: Scene
    earlier: tuple[Scene, ...] = ()
    dem: Scene | None = None

    @property
    def halo(self) -> int:
        """Pixels beyond a window where the network's output is needed to revise it."""
        return change.HALO_PX if self.earlier else 0

    def revised(self, logit: Tensor, window: Window, model: TileModel, earlier_logits: Sequence[Tensor]) -> Tensor:
        """From the calibrated ``logit`` of water to three bands: the logit of flood, normal water, and always dark.

        Without earlier scenes there is one band, which is still of water. ``earlier_logits`` are calibrated too.
        """
        cost = self._terrain_cost(window)
        if not self.earlier:
            return logit - torch.from_numpy(cost).to(logit.device)
        logits = [date[0].cpu().numpy() for date in (logit, *earlier_logits)]
        thresholds = special.logit(model.calibration.thresholds(model.settings.certainty)).tolist()
        bands = np.empty((3, *window.shape), np.float32)
        for kept, strip in _strips(window):
            water = [strip.cut(date, window) - strip.cut(cost, window) for date in logits]
            for band, values in zip(bands, self._compared(strip, water, thresholds)):
                kept.cut(band, window)[:] = kept.cut(values, strip)
        bands[2] *= cost < terrain.FULL_COST / 2  # ground that cannot flood is not in doubt, however dark
        return torch.from_numpy(bands).to(logit.device)

    def _compared(self, window: Window, logits: Sequence[np.ndarray], thresholds: Sequence[float]) -> change.Change:
        """``logits`` are those of water in the scene and in each earlier one."""
        scenes = (self.scene, *self.earlier)
        shared_bands = min(len(scene.names) for scene in scenes)
        dates = []
        for scene, water in zip(scenes, logits):
            # Levelling is for the network. Between dates it would take a wide flood for a change of gain.
            decibels = scene.read(window)[:shared_bands] + scene.gain_db
            dates.append(change.Observation(decibels, np.where(np.isnan(decibels[0]), np.nan, water)))
        return change.compared(dates[0], dates[1:], thresholds)

    def _terrain_cost(self, window: Window) -> np.ndarray:
        if self.dem is None:
            return np.zeros(window.shape, np.float32)
        step = terrain.step_px(self.dem.grid.pixel_size)
        pixel_size = step * self.dem.grid.pixel_size
        outer = window.snapped(step).grown(step * terrain.halo(pixel_size))
        fine = self.dem.grid.part(outer)
        coarse = replace(
            fine, transform=fine.transform @ Affine.scale(step), shape=(outer.height // step, outer.width // step)
        )
        cost = terrain.terrain_cost(self.dem.on(coarse).read(coarse.window)[0], pixel_size)
        return window.cut(from_blocks(cost, outer.shape, step), outer)


def _strips(window: Window) -> Iterator[tuple[Window, Window]]:
    """The rows that each strip settles, and the strip with its halo. They are alike in height, and start on a block."""
    halo = change.HALO_PX
    # The first strip and the last have a halo on one side only.
    inner_blocks = math.ceil((window.height - 2 * halo) / BLOCK_PX)
    count = math.ceil(inner_blocks * BLOCK_PX / (STRIP_ROWS - 2 * halo))
    cuts = [halo + inner_blocks * number // count * BLOCK_PX for number in range(1, count)]
    for top, bottom in pairwise([0, *cuts, window.height]):
        settled = window._replace(row=window.row + top, height=bottom - top)
        yield settled, settled.grown(halo).overlap(window)
