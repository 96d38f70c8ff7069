"""What the printed maps say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import shapely

from plumbmap import formatting
from plumbmap.products.areas import Zones
from plumbmap.products.overview import Overview
from plumbmap.runs.summaries import Row
from plumbmap.scenes.scene import Scene

LIMITS = "Automatic result, not checked on the ground."
RADAR_LIMITS = (
    f"{LIMITS} Radar misses water in towns, under vegetation and when wind "
    "roughens it, and can mistake sand, tarmac, wet snow and hill shadow for water."
)

WITH_NORMAL_WATER = "Rivers and lakes are counted."
WITHOUT_NORMAL_WATER = "Rivers and lakes are not counted."


@dataclass(frozen=True)
class Sheet:
    """All that is printed but the run's warnings."""

    title: str
    subject: str
    """What is mapped: 'Water', 'Flood' or a class name."""
    acquired: datetime | None
    areas: list[Row]
    """The whole scene first, then the zones."""
    sources: list[str]
    limits: str
    """The caution that every map of this kind carries."""
    overview: Overview
    zones: Zones
    counted: str = ""
    """Whether normal water is in the areas; empty for other classes."""
    normal_supplied: bool | None = None
    """Whether normal water or an earlier scene was given; None for other classes."""
    processed: datetime = field(default_factory=partial(datetime.now, UTC))
    area: shapely.Geometry | None = None
    """The ground that was asked for, in pixels."""
    exposure: Sequence[Row] = ()
    """The rows of ``exposure.csv``."""
    layers: Sequence[Any] = ()
    """The user's roads, buildings and places."""

    @property
    def unit(self) -> str:
        """As the columns of `areas` end."""
        return "km2" if self.overview.grid.crs else "px"

    @property
    def unit_label(self) -> str:
        """As it is printed."""
        return self.unit.replace("2", "²")

    @property
    def meaning(self) -> str:
        """The areas in plain words, with the one range that a reader should quote."""
        total = self.areas[0]
        sentences = [self.counted, "The minimum is near certain, and the maximum adds all that is possible."]
        if f"low90_{self.unit}" in total:
            low = formatting.text(total[f"low90_{self.unit}"])
            high = formatting.text(total[f"high90_{self.unit}"])
            sentences.append(f"Within these, the true area of the whole is probably {low} to {high} {self.unit_label}.")
        return " ".join(sentences).strip()

    @property
    def situation(self) -> str:
        """When the image was taken, which is the time that the map shows."""
        return f"Image acquired {self.acquired:%Y-%m-%d %H:%M} UTC" if self.acquired else "Acquisition time unknown"

    @property
    def processing(self) -> str:
        """When the map was made."""
        return f"Processed {self.processed:%Y-%m-%d %H:%M} UTC"


def source_lines(scene: Scene, earlier: Sequence[Scene], dem: Scene | None, credit: str) -> list[str]:
    """Where the images and the model come from."""
    bands = "+".join(scene.names).upper()
    image = f"Image: {scene.label} ({bands}, {scene.grid.pixel_size:.3g} {scene.grid.unit})."
    others = []
    if earlier:
        more = f" and {len(earlier) - 1} more" if len(earlier) > 1 else ""
        others.append(f"Before: {earlier[0].label}{more}.")
    if dem:
        others.append(f"DEM: {dem.label}.")
    return [line for line in (image, " ".join(others), credit) if line]
