"""All of a run's assets: opened before the scene is mapped, and counted after."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plumbmap.codes import EXTENTS, SURE
from plumbmap.errors import InputError
from plumbmap.io.tile_store import TileStore
from plumbmap.io.vectors import free_name, require_writable
from plumbmap.products.exposure.assessment import Affected, assess
from plumbmap.products.exposure.ground import OUTSIDE, UNOBSERVED, Ground
from plumbmap.products.exposure.layers import AssetLayer
from plumbmap.products.exposure.rasters import CountRaster
from plumbmap.products.exposure.sources import names_of, open_vectors
from plumbmap.products.exposure.vectors import COUNT, LENGTH, Tallies, VectorLayer
from plumbmap.progress import bar
from plumbmap.runs.summaries import ExposureRow

TRIAL_FEATURES = 1000
"""So many are written before the work, to find fields that a GeoPackage cannot hold."""
RESERVED = re.compile(r"gpkg|rtree|sqlite|layer_styles|$", re.IGNORECASE)
"""How the name of a GeoPackage's layer may not start."""


@dataclass(frozen=True, eq=False)
class Exposure:
    """What lies in the water."""

    rows: list[ExposureRow] = field(default_factory=list)
    layers: list[AssetLayer] = field(default_factory=list)
    """To draw: the assets, and then the landmarks."""
    affected: dict[str, Affected] = field(default_factory=dict)
    """By the name of their layer in ``exposure.gpkg``."""


@dataclass(frozen=True, eq=False)
class Assets:
    """The layers to count and the landmarks to draw, on one scene."""

    ground: Ground
    counted: dict[str, VectorLayer | CountRaster]
    landmarks: list[VectorLayer]
    label_field: str | None

    @classmethod
    def open(
        cls,
        assets: Sequence[Any],
        landmarks: Sequence[Any],
        ground: Ground,
        names: Sequence[str] = (),
        label_field: str | None = None,
    ) -> Assets:
        """Read what is needed of each layer, and refuse a wrong one."""
        counted = {name: _open_asset(name, one, ground) for name, one in zip(names_of(assets, names), assets)}
        drawn = [_open_landmarks(name, one, ground) for name, one in zip(names_of(landmarks), landmarks)]
        layers = [layer for layer in [*counted.values(), *drawn] if isinstance(layer, VectorLayer)]
        fields = dict.fromkeys(str(name) for layer in layers for part in layer.parts for name in part.fields)
        if label_field and fields and label_field.lower() not in map(str.lower, fields):
            raise InputError(f"No layer has the --label-field {label_field!r}. Their fields are: {', '.join(fields)}.")
        return cls(ground, counted, drawn, label_field)

    def exposure(self, store: TileStore) -> Exposure:
        """Lay each layer over the finished extent."""
        exposure = Exposure()
        if self.counted:
            with bar("Counting", len(self.counted)) as advance:
                for name, asset in self.counted.items():
                    if isinstance(asset, CountRaster):
                        tallies = {COUNT: asset.tally(store)}
                    else:
                        tallies = self._assess(asset, store, exposure)
                    for measure in sorted(tallies):
                        exposure.rows.extend(self._rows(name, measure, tallies[measure]))
                    advance()
        for layer in self.landmarks:
            exposure.layers.extend(part.layer(layer.name, self.label_field) for part in layer.parts)
        return exposure

    def _assess(self, layer: VectorLayer, store: TileStore, exposure: Exposure) -> Tallies:
        """Adds the layer's features to ``exposure``."""
        tallies = dict(layer.beyond)
        for part in layer.parts:
            found = assess(part, part.layer(layer.name, self.label_field), self.ground, store)
            tallies[found.measure] = tallies.get(found.measure, 0) + found.tally
            exposure.layers.append(found.layer)
            name = layer.name if len(layer.parts) == 1 else f"{layer.name}_{part.kind}s"
            exposure.affected[free_name(_table_name(name), exposure.affected)] = found.affected
        return tallies or {COUNT: self.ground.blank_tally()}

    def _rows(self, name: str, measure: str, tally: np.ndarray) -> list[ExposureRow]:
        unit = COUNT
        if measure == LENGTH:
            unit = "km" if self.ground.grid.crs else "px"
        if unit == "km":
            tally = tally / 1000
        columns = {extent: tally[:, lowest : SURE + 1].sum(1) for extent, lowest in EXTENTS.items()}
        columns |= {"unobserved": tally[:, UNOBSERVED], "total": tally[:, :OUTSIDE].sum(1)}
        rows = []
        for number, zone in enumerate(["total", *self.ground.zones.names]):
            figures = {column: _rounded(values[number], unit) for column, values in columns.items()}
            rows.append({"layer": name, "zone": zone, "unit": unit, **figures})
        return rows  # type: ignore[return-value]


def _rounded(value: float, unit: str) -> float:
    """To a millimetre, or a millionth. A whole count has no decimal point."""
    rounded = round(float(value), 6)
    return int(rounded) if unit == COUNT and rounded.is_integer() else rounded


def _open_asset(name: str, source: Any, ground: Ground) -> VectorLayer | CountRaster:
    vectors = open_vectors(source)
    if vectors is None:
        return CountRaster.open(source, ground)
    selectable, bands = vectors
    layer = VectorLayer.open(name, selectable, ground, bands)
    for part in layer.parts:
        require_writable(part.frame.head(TRIAL_FEATURES), name)
    return layer.with_beyond(selectable, ground)


def _open_landmarks(name: str, source: Any, ground: Ground) -> VectorLayer:
    vectors = open_vectors(source)
    if vectors is None:
        raise InputError(f"--landmarks takes points, lines or polygons, and {name} is not a vector file.")
    return VectorLayer.open(name, vectors[0], ground)


def _table_name(name: str) -> str:
    plain = re.sub(r"[\s\x00-\x2c./:-@\[-^`{-\x7f]+", "_", name).strip("_-")
    return f"assets_{plain}".rstrip("_") if RESERVED.match(plain) else plain
