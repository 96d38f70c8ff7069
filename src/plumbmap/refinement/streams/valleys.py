"""What the terrain alone says about the labels, and whether they are streams at all.

The smooth part of the labels' error comes from the same field that any run fits. Its evidence is first the valleys,
and then the thalwegs that routing finds in them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from plumbmap.alignment.fitting import State, conditioned
from plumbmap.alignment.kernel import OWN_GROUND
from plumbmap.alignment.layout import Layout
from plumbmap.alignment.likelihood import ratios
from plumbmap.alignment.observers import Evidence
from plumbmap.refinement.corridor import Block, large_blocks
from plumbmap.refinement.predictions import Logits
from plumbmap.refinement.recognition import FirstLook
from plumbmap.refinement.streams.reaches import finer
from plumbmap.refinement.streams.relief import Relief
from plumbmap.refinement.streams.thalwegs import Thalwegs

GAIN = 10.0
"""Log odds between a hillside and the clearest thalweg."""
EVEN = 0.7
"""The `Cells.valley` at which a stream is as likely as not."""
FIRST_SCALE = 0.25
"""Of the largest shift: how far streams are taken to be from the first fit."""
NEAR = 0.2
"""Of the largest shift: a thalweg this close to the fitted label is that label's."""
POINTS = 5
"""Read on each station's stretch."""
PASSES = 2
LEAST_SIGMA_PX = 0.4
REGION_PX = 20.0
"""A hollow in a flood plain looks like a channel, so a thalweg is as vague as this much line either way."""


@dataclass(frozen=True, eq=False)
class Valleys:
    """Stands where a network's `Predictions` would."""

    relief: Relief
    blocks: list[Block]
    classes: int

    def each(self, take: Callable[[Block, Logits], Any]) -> None:
        """Call ``take`` with the log odds of a stream over every block, the same for every class."""
        for block in self.blocks:
            cells = self.relief.cells(block.window)
            log_odds = np.where(np.isfinite(cells.height), GAIN * (cells.valley - EVEN), np.nan)
            log_odds = np.broadcast_to(log_odds, (self.classes, *log_odds.shape))
            take(block, Logits(block.window, log_odds, log_odds))


@dataclass(frozen=True, eq=False)
class TerrainLook:
    """The labels fitted to the valleys, and the thalwegs beside them."""

    layout: Layout
    relief: Relief

    @cached_property
    def first(self) -> FirstLook:
        """The fit to the valleys."""
        valleys = Valleys(self.relief, large_blocks(self.layout), int(self.layout.roles.kind.max()) + 1)
        return FirstLook(self.layout, valleys, OWN_GROUND)

    @cached_property
    def thalwegs(self) -> Thalwegs:
        """Near the first fit."""
        return Thalwegs.near(finer(self.first.fits[0][0].estimate), self.relief, FIRST_SCALE * self.layout.max_shift)

    @cached_property
    def share(self) -> float:
        """Of the length on the DEM, the share that has a clear thalweg close by."""
        thalwegs = self.thalwegs
        near = np.abs(thalwegs.across) < NEAR * thalwegs.reach
        return float((thalwegs.clear & near).sum() / max(np.isfinite(thalwegs.sigma).sum(), 1))

    @property
    def distance(self) -> float:
        """How far the first fit moves the labels across themselves, on average."""
        return float(np.abs(self.first.fits[0][0].estimate.offset)[self.layout.visible].mean())

    @cached_property
    def _variance(self) -> np.ndarray:
        """Of the thalweg at each station."""
        thalwegs = self.thalwegs
        stations = thalwegs.expected.layout.stations
        sigma = np.interp(stations.arc, stations.paths.arc, np.minimum(thalwegs.sigma, thalwegs.reach))
        return stations.smoothed(sigma**2, REGION_PX)

    @cached_property
    def _tells(self) -> np.ndarray:
        """The stations whose thalweg is evidence."""
        return (self.thalwegs.telling(np.sqrt(self._variance)) > 0.5) & self.layout.visible

    @cached_property
    def lasting(self) -> float:
        """Of the stations on the DEM, the share in a valley that lasts. A few hollows in a plain have none."""
        stations = self.thalwegs.expected.layout.stations
        seen = np.isfinite(self.thalwegs.sigma[stations.vertex]) & self.layout.visible
        return float(self._tells.sum() / max(seen.sum(), 1))

    @cached_property
    def fit(self) -> tuple[State, Evidence]:
        """The field given the thalwegs. They are sharper than the valleys, and say nothing on a flat."""
        thalwegs = self.thalwegs
        stations = thalwegs.expected.layout.stations
        shift = stations.spread(thalwegs.xy - stations.paths.xy, POINTS).mean(1)
        state, evidence = self.first.fits[0]
        state = replace(state, field=None)
        for _ in range(PASSES):
            normals = state.estimate.normals
            misses = state.observers.steps - (shift * normals).sum(1)[:, None]
            scores = -(misses**2) / (2 * (self._variance + LEAST_SIGMA_PX**2))[:, None]
            scores[~self._tells] = 0
            evidence = Evidence(ratios(scores), np.zeros_like(evidence.surfaces), normals, np.exp(scores))
            state = conditioned(state, evidence, tempered=False)
        return state, evidence
