"""Revising the network's map of water by the terrain and by earlier scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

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

STRIP_ROWS = 192
"""Dates are compared on so many rows at a time, since that takes some thirty arrays."""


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

    def revised(
        self, logit: Tensor, window: Window, wanted: Window, model: TileModel, earlier_logits: Sequence[Tensor]
    ) -> Tensor:
        """From the calibrated ``logit`` of water to three bands: the logit of flood, normal water, and always dark.

        Without earlier scenes there is one band, which is still of water. ``earlier_logits`` are calibrated too.
        All span the ``window``, of which only the part that is ``wanted`` need be revised.
        """
        cost = self._terrain_cost(window)
        if not self.earlier:
            return logit - torch.from_numpy(cost).to(logit.device)
        logits = [date[0].cpu().numpy() for date in (logit, *earlier_logits)]
        thresholds = special.logit(model.calibration.thresholds(model.settings.certainty)).tolist()

        def pair_in(strip: Window) -> change.Pair:
            return self._paired(strip, [strip.cut(date, window) - strip.cut(cost, window) for date in logits])

        dry = [
            _blocks(kept).cut(change.dry_ground(pair_in(strip)), _blocks(strip))
            for kept, strip in _strips(window, window, BLOCK_PX)
        ]
        season = change.seasonal(np.concatenate(dry, axis=1))
        bands = np.zeros((3, *window.shape), np.float32)
        for kept, strip in _strips(wanted, window, change.NEAR_HALO_PX):
            found = change.compared(pair_in(strip), _blocks(strip).cut(season, _blocks(window)), thresholds)
            for band, values in zip(bands, found):
                kept.cut(band, window)[:] = kept.cut(values, strip)
        bands[2] *= cost < terrain.FULL_COST / 2  # ground that cannot flood is not in doubt, however dark
        return torch.from_numpy(bands).to(logit.device)

    def _paired(self, window: Window, logits: Sequence[np.ndarray]) -> change.Pair:
        """``logits`` are those of water in the scene and in each earlier one. They are overwritten."""
        scenes = (self.scene, *self.earlier)
        shared_bands = min(len(scene.names) for scene in scenes)
        dates = []
        for scene, water in zip(scenes, logits):
            # Levelling is for the network. Between dates it would take a wide flood for a change of gain.
            decibels = scene.read(window)[:shared_bands] + scene.gain_db
            np.copyto(water, np.nan, where=np.isnan(decibels[0]))
            dates.append(change.Observation(decibels, water))
        return change.Pair.of(dates[0], dates[1:])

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


def _strips(part: Window, whole: Window, halo: int) -> Iterator[tuple[Window, Window]]:
    """Rows that cover the ``part`` in whole blocks, and the same with their halo, as far as the ``whole`` has them."""
    part = part.snapped(BLOCK_PX).overlap(whole)
    for row in range(part.row, part.row + part.height, STRIP_ROWS):
        strip = part._replace(row=row, height=STRIP_ROWS).overlap(part)
        yield strip, strip.grown(halo).overlap(whole)


def _blocks(window: Window) -> Window:
    return Window(*(pixels // BLOCK_PX for pixels in window.snapped(BLOCK_PX)))
