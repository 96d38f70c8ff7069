"""Revising the network's map of water by the terrain and by earlier scenes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from affine import Affine
from scipy import special
from torch import Tensor

from plumbmap.grid import Window
from plumbmap.inference import change, terrain
from plumbmap.inference.filters import from_blocks
from plumbmap.inference.tile import TileModel
from plumbmap.models.calibration import any_class, calibrated_logit
from plumbmap.scenes.scene import Scene

STRIP_ROWS = 704
"""Dates are compared on so many rows at a time, halo included, since that takes some thirty arrays."""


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

    def revised(self, logit: Tensor, window: Window, model: TileModel, logits_of: Callable[[Scene], Tensor]) -> Tensor:
        """From the calibrated ``logit`` of water to three bands: the logit of flood, normal water, and always dark.

        Without earlier scenes there is one band, which is still of water. ``logits_of`` runs the network on a scene.
        """
        cost = self._terrain_cost(window)
        water = logit[0].cpu().numpy() - cost
        if not self.earlier:
            return torch.from_numpy(water[None]).to(logit.device)
        logits = [water]
        for scene in self.earlier:
            calibration = model.model.description.variant(len(scene.names)).calibration
            logits.append(calibrated_logit(any_class(logits_of(scene)[0]), calibration)[0].cpu().numpy() - cost)
        thresholds = special.logit(model.calibration.thresholds(model.settings.certainty)).tolist()
        bands = np.empty((3, *window.shape), np.float32)
        for kept, strip in _strips(window):
            found = self._compared(strip, [strip.cut(date, window) for date in logits], thresholds)
            for band, values in zip(bands, found):
                kept.cut(band, window)[:] = kept.cut(values, strip)
        bands[2] *= cost < terrain.FULL_COST / 2  # ground that cannot flood is not in doubt, however dark
        return torch.from_numpy(bands).to(logit.device)

    def _compared(self, window: Window, logits: Sequence[np.ndarray], thresholds: Sequence[float]) -> change.Change:
        """``logits`` are those of water in the scene and in each earlier one."""
        scenes = (self.scene, *self.earlier)
        shared_bands = min(len(scene.names) for scene in scenes)
        dates = []
        for scene, water in zip(scenes, logits):
            decibels = scene.read(window)[:shared_bands]
            # Levelling is for the network. Between dates it would take a wide flood for a change of gain.
            decibels += scene.gain_db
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
    """The rows that each strip settles, and the strip with its halo."""
    top = window.row
    bottom = window.row + window.height
    while top < bottom:
        start = max(top - change.HALO_PX, window.row)
        end = min(start + STRIP_ROWS, bottom)
        settled = end if end == bottom else end - change.HALO_PX
        yield window._replace(row=top, height=settled - top), window._replace(row=start, height=end - start)
        top = settled
