"""What a method believes about the labels."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from plumbmap.alignment.kernel import Kernel
from plumbmap.alignment.layout import Layout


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
    kept: np.ndarray | None = None
    """The vertices that the result has; None for all."""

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

    @cached_property
    def offset(self) -> np.ndarray:
        """How far each station has moved across its line."""
        return self.layout.stations.across(self.shift, self.xy)

    def movement_from(self, other: Estimate) -> float:
        """Mean distance, across the line, between two estimates."""
        across = ((self.station_shift - other.station_shift) * self.normals).sum(1)
        return float(np.abs(across)[self.layout.visible].mean())
