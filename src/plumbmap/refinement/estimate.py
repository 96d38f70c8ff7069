"""What a method believes about the labels, and the small interface that every method has."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from plumbmap.alignment.kernel import Kernel
from plumbmap.alignment.layout import Layout
from plumbmap.settings import RefineSettings
from plumbmap.training.crops import Patch
from plumbmap.training.losses import Loss, LossFunction

if TYPE_CHECKING:
    from plumbmap.refinement.survey import Look


@dataclass(frozen=True, eq=False)
class Estimate:
    """In pixels."""

    layout: Layout
    shift: np.ndarray
    """Of each vertex."""
    sigma: np.ndarray
    """Of each station, along its normal."""
    support: np.ndarray
    """Of each station, from 0 to 1: how clearly the image shows the feature at its new place."""
    unseen_sigma: float = 0.0
    """Where there is no station."""
    layer_shift: np.ndarray = field(default_factory=lambda: np.zeros(2))
    kernel: Kernel | None = None

    @classmethod
    def unmoved(cls, layout: Layout, sigma: float) -> Estimate:
        count = len(layout.stations)
        return cls(layout, np.zeros_like(layout.paths.xy), np.full(count, sigma), np.zeros(count), sigma)

    @cached_property
    def xy(self) -> np.ndarray:
        return self.layout.paths.xy + self.shift

    @cached_property
    def normals(self) -> np.ndarray:
        return self.layout.stations.normals(self.xy)

    @cached_property
    def station_shift(self) -> np.ndarray:
        return self.layout.stations.positions(self.shift)

    def movement_from(self, other: Estimate) -> float:
        """Mean distance, across the line, between two estimates."""
        return float(
            np.abs(((self.station_shift - other.station_shift) * self.normals).sum(1))[self.layout.visible].mean()
        )


class Method:
    """By itself this is `none` (BaseDL): one round of training on the labels as given."""

    cross_fitted: ClassVar[bool] = False
    """Two networks, each judging the ground that the other learnt from. They also learn centre lines and outlines."""
    fresh: ClassVar[bool] = True
    """A new network in every round, as the published methods have it."""
    iterates: ClassVar[bool] = False
    moves: ClassVar[bool] = False
    default_loss: ClassVar[str] = "dice"

    def __init__(self, layout: Layout, settings: RefineSettings, pixel_size: float) -> None:
        self.layout, self.settings, self.pixel_size = layout, settings, pixel_size
        self.posterior_seconds = 0.0

    @staticmethod
    def default_spacing(max_shift: float) -> float:
        """The papers' 10 m at 1 m pixels and 25 m of shift."""
        return float(np.clip(0.4 * max_shift, 3, 10))

    def pixels(self, metres: float | None, default_px: float) -> float:
        return default_px if metres is None else metres / self.pixel_size

    def start(self) -> Estimate:
        return Estimate.unmoved(self.layout, 0.0)

    def update(self, estimate: Estimate, look: Look) -> Estimate:
        """The next estimate, from what the networks see."""
        return estimate

    def finish(self, estimate: Estimate) -> Estimate:
        return estimate

    def loss(self, classes: int, round_number: int) -> LossFunction:
        return Loss(classes, self.settings.loss or self.default_loss)

    def revised(self, patch: Patch, look: Look | None) -> Patch:
        """A training patch, after any change that the method makes to its labels. ``look`` is the last round's."""
        return patch
