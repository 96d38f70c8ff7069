"""Revising the network's map of water by the terrain and by earlier scenes."""

from __future__ import annotations

from collections.abc import Callable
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
        shared_bands = min(len(scene.names) for scene in (self.scene, *self.earlier))

        def observed(scene: Scene, water: np.ndarray) -> change.Observation:
            decibels = scene.read(window)[:shared_bands]
            # Levelling is for the network. Between dates it would take a wide flood for a change of gain.
            return change.Observation(decibels + scene.gain_db, np.where(np.isnan(decibels[0]), np.nan, water))

        earlier = []
        for scene in self.earlier:
            calibration = model.model.description.variant(len(scene.names)).calibration
            water_then = calibrated_logit(any_class(logits_of(scene)[0]), calibration)[0].cpu().numpy()
            earlier.append(observed(scene, water_then - cost))
        thresholds = special.logit(model.calibration.thresholds(model.settings.certainty)).tolist()
        found = change.compared(observed(self.scene, water), earlier, thresholds)
        can_flood = cost < terrain.FULL_COST / 2
        bands = np.stack([found.logit, found.normal, found.always_dark & can_flood], dtype=np.float32)
        return torch.from_numpy(bands).to(logit.device)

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
