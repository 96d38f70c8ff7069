"""What the printed maps say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from plumbmap import formatting
from plumbmap.grid import Grid
from plumbmap.products.areas import Zones
from plumbmap.products.exposure.layers import AssetLayer
from plumbmap.products.overview import Overview
from plumbmap.runs.summaries import ExposureRow, Row
from plumbmap.scenes.scene import Scene

LIMITS = "Automatic result, not checked on the ground."
RADAR_LIMITS = (
    f"{LIMITS} Radar misses water in towns, under vegetation and when wind "
    "roughens it, and can mistake sand, tarmac, wet snow and hill shadow for water."
)

WITH_NORMAL_WATER = "Rivers and lakes are counted."
WITHOUT_NORMAL_WATER = "Rivers and lakes are not counted."
COLUMNS = ("minimum", "best", "maximum", "unobserved")
CELL_DECIMALS = 4
"""Of a km², which is one pixel of 10 m."""
WHOLE_COUNTS_FROM = 10
"""Smaller sums of a raster of counts keep their decimals."""


class Figures(NamedTuple):
    """A row of a printed table, with a cell for each of COLUMNS."""

    name: str
    cells: Sequence[str]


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
    exposure: Sequence[ExposureRow] = ()
    """The rows of ``exposure.csv``."""
    layers: Sequence[AssetLayer] = ()
    """The user's roads, buildings and places."""
    image_outline: shapely.Geometry | None = None
    """All of the image, in pixels. It is larger than the scene if an area was asked for."""
    zone: int | None = None
    """The zone that this sheet is for. Its overview then shows only a part of ``whole``."""
    whole: Overview | None = None

    @property
    def grid(self) -> Grid:
        """Of the scene, in whose pixels all shapes are."""
        return (self.whole or self.overview).grid

    @property
    def heading(self) -> str:
        """The title, with the zone's name if the sheet is for one."""
        return self.title if self.zone is None else f"{self.title}: {self.zones.names[self.zone]}"

    @property
    def focus(self) -> shapely.Geometry | None:
        """The ground that the figures are for, unless that is all of the scene."""
        return self.area if self.zone is None else self.zones.area.shapes[self.zone]

    @property
    def scope(self) -> str:
        """The same in words."""
        if self.zone is not None:
            return "In this zone" if self.area is None else "In this zone, within the area"
        if self.area is not None:
            return "In the area mapped"
        return "In total" if self.exposure else "In the whole scene"  # assets beyond the scene are in their total

    @property
    def texts(self) -> list[str]:
        """All of the user's text that may be printed."""
        names = [*self.zones.names, *(row.name for row in self.headline), *(layer.name for layer in self.layers)]
        labels = {label for layer in self.layers for label in layer.labels}
        return [self.title, self.subject, *self.sources, *names, *labels]

    @property
    def _row(self) -> int:
        """In `areas`, and in each layer's block of `exposure`."""
        return 0 if self.zone is None else self.zone + 1

    @property
    def headline(self) -> list[Figures]:
        """The area, then the exposure of each layer."""
        rows = [self._area_figures(f"{self.subject}, {self.unit_label}", self.areas[self._row])]
        for row in self.exposure[self._row :: len(self.areas)]:
            values = [row["minimum"], row["best"], row["maximum"], row["unobserved"]]
            if row["unit"] == "count":
                whole = [round(value) if value >= WHOLE_COUNTS_FROM else value for value in values]
                rows.append(_figures(row["layer"], whole))
            else:
                rows.append(_figures(f"{row['layer']}, {row['unit']}", values))
        return rows

    @property
    def worst_zones(self) -> list[Figures]:
        """The affected zones, largest best estimate first; none on a zone's own sheet."""
        affected = [row for row in self.areas[1:] if row[f"maximum_{self.unit}"] > 0 and self.zone is None]
        affected.sort(key=lambda row: (row[f"best_{self.unit}"], row[f"maximum_{self.unit}"]), reverse=True)
        return [self._area_figures(row["zone"], row) for row in affected]

    def _area_figures(self, name: str, row: Row) -> Figures:
        return _figures(name, [row[f"{column}_{self.unit}"] for column in COLUMNS])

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
        total = self.areas[self._row]
        sentences = [self.counted, "The minimum is near certain, and the maximum adds all that is possible."]
        if f"low90_{self.unit}" in total:
            low = formatting.text(total[f"low90_{self.unit}"])
            high = formatting.text(total[f"high90_{self.unit}"])
            span = f"about {low}" if low == high else f"{low} to {high}"
            sentences.append(f"Within these, the true area is probably {span} {self.unit_label}.")
        return " ".join(sentences).strip()

    @property
    def situation(self) -> str:
        """When the image was taken, which is the time that the map shows."""
        return f"Image acquired {self.acquired:%Y-%m-%d %H:%M} UTC" if self.acquired else "Acquisition time unknown"

    @property
    def processing(self) -> str:
        """When the map was made."""
        return f"Processed {self.processed:%Y-%m-%d %H:%M} UTC"


def _figures(name: str, values: Sequence[float]) -> Figures:
    return Figures(name, [formatting.text(round(value, CELL_DECIMALS)) for value in values])


def image_outline(scene: Scene) -> shapely.Geometry:
    """The ground that the scene's files cover, in its pixels."""
    rims = [scene.grid.to_pixels(source.grid.rim, source.grid.crs) for source in scene.sources]
    return shapely.union_all([shapely.MultiPoint(rim[np.isfinite(rim).all(1)]).convex_hull for rim in rims])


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
