"""What the printed maps say."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from plumbmap.products.areas import Zones
from plumbmap.products.overview import Overview
from plumbmap.runs.summaries import Row
from plumbmap.scenes.scene import Scene

LIMITS = "Automatic result, not checked on the ground."
RADAR_LIMITS = (
    f"{LIMITS} Radar misses water in towns, under vegetation and when wind "
    "roughens it, and can mistake sand, tarmac, wet snow and hill shadow for water."
)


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

    @property
    def unit(self) -> str:
        """As the columns of `areas` end."""
        return "km2" if self.overview.grid.crs else "px"

    @property
    def unit_label(self) -> str:
        """As it is printed."""
        return self.unit.replace("2", "²")

    @property
    def situation(self) -> str:
        """The line under the title."""
        return f"Situation as of {self.acquired:%Y-%m-%d %H:%M} UTC" if self.acquired else "Acquisition time unknown"


def source_lines(scene: Scene, credit: str) -> list[str]:
    """Where the image and the model come from."""
    bands = "+".join(scene.names).upper()
    image = f"Image: {scene.label} ({bands}, {scene.grid.pixel_size:.3g} {scene.grid.unit})."
    return [image, credit] if credit else [image]
