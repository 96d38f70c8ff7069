"""A vector layer opened for one scene: the features on it are kept, and those beyond it are only added up."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.transform import from_bounds

from plumbmap.codes import DRY
from plumbmap.geometry.clipping import Footprint
from plumbmap.grid import Grid
from plumbmap.io.placement import MARGIN_PX, footprint_of
from plumbmap.io.vectors import crs_of, geometries
from plumbmap.io.vectors.selection import LayerInMemory, Selectable
from plumbmap.notices import warn
from plumbmap.products.exposure import features
from plumbmap.products.exposure.ground import UNOBSERVED, Ground
from plumbmap.products.exposure.layers import KINDS, AssetLayer, Kind
from plumbmap.products.exposure.lines import Lines

LABEL_FIELDS = ("name", "name:en", "name_en", "fullname", "nom", "nombre", "nome", "label", "ref")
"""Tried in this order, in any letter case. Each fills what those before it leave empty."""
THINNEST_PX = 0.01
"""A polygon that has collapsed to a line or a point is given this radius, so that it has an area to overlap with."""
COUNT = "count"
LENGTH = "length"
ZONES_SIDE_PX = 256
"""Of the grid that stands for the zones' bounds."""

Tallies = dict[str, np.ndarray]
"""By what is measured: COUNT or LENGTH."""


@dataclass(frozen=True, eq=False)
class Part:
    """A layer's features of one kind that may lie on the scene."""

    kind: Kind
    frame: gpd.GeoDataFrame
    """As they were read, with their ids as the index."""
    pixels: np.ndarray
    """None for those that turn out to lie far from the scene."""
    bands: np.ndarray | None = None
    """Their error bands, in pixels."""

    @cached_property
    def drawn(self) -> np.ndarray:
        """The rows that have a shape in pixels."""
        return np.flatnonzero(~shapely.is_missing(self.pixels))

    @property
    def fields(self) -> pd.DataFrame:
        """Without the shapes."""
        return pd.DataFrame(self.frame.drop(columns=self.frame.geometry.name))

    def layer(self, name: str, label_field: str | None) -> AssetLayer:
        """Those features as a layer that is not counted."""
        fields = self.fields.iloc[self.drawn]
        count = len(fields)
        return AssetLayer(
            name=name,
            kind=self.kind,
            shapes=self.pixels[self.drawn],
            labels=_labels(fields, label_field),
            fields=fields.reset_index(drop=True),
            states=np.full(count, DRY, np.uint8),
            ranks=np.zeros(count, int),
            zones=np.full(count, "", object),
            counted=False,
        )


@dataclass(frozen=True, eq=False)
class VectorLayer:
    """Points, lines and polygons of one name."""

    name: str
    parts: list[Part]
    beyond: Tallies = field(default_factory=dict)
    """Of the features that are in no part."""

    @classmethod
    def open(cls, name: str, layer: Selectable, ground: Ground, bands: gpd.GeoSeries | None = None) -> VectorLayer:
        """Read the features on the scene. ``bands`` has their ids as its index."""
        footprint = footprint_of(layer.extent, name, ground.scene, MARGIN_PX)
        frame = layer.features(footprint.region(layer.extent.total_bounds))
        shapes = geometries(frame)
        dimensions = shapely.get_dimensions(shapes)
        declared = [] if layer.dimension is None else [layer.dimension]
        parts = []
        for dimension in np.union1d(dimensions, declared).astype(int):
            rows = dimensions == dimension
            part = Part(KINDS[dimension], frame[rows], _in_pixels(shapes[rows], dimension, footprint))
            if bands is not None and dimension > 0:
                part = replace(part, bands=_in_pixels(bands[part.frame.index].to_numpy(), 2, footprint))
            parts.append(part)
        if not any(shapely.intersects(ground.grid.window.box, part.pixels).any() for part in parts):
            warn("%s has no feature inside %s. If it should have, check its CRS.", name, ground.scene.label)
        return cls(name, parts)

    def with_beyond(self, layer: Selectable, ground: Ground) -> VectorLayer:
        """Add up the rest of the layer, all of which is unobserved, reading no more of it than that takes."""
        crs = crs_of(layer.extent)
        kept = np.concatenate([np.zeros(0, int), *(part.frame.index for part in self.parts)])
        tallies: Tallies = defaultdict(ground.blank_tally)
        unread = layer.count - len(kept)
        blank = 0
        for shapes in _shapes_beyond(layer, kept, ground) if unread else []:
            unread -= len(shapes)
            is_drawn = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
            blank += int((~is_drawn).sum())
            is_line = is_drawn & (shapely.get_dimensions(shapes) == 1)
            if is_line.any():
                tallies[LENGTH] += Lines.of(shapes[is_line], crs, ground).tally_beyond()
            if (is_drawn & ~is_line).any():
                tallies[COUNT] += _count_beyond(shapes[is_drawn & ~is_line], crs, ground)
        if blank:
            warn("%s has features with no geometry (%d), so it is unknown whether they are flooded.", self.name, blank)
        if ground.area is None and layer.dimension != 1 and blank + unread > 0:
            tallies[COUNT][0, UNOBSERVED] += blank + unread
        return replace(self, beyond=dict(tallies))


def _shapes_beyond(layer: Selectable, kept: np.ndarray, ground: Ground) -> Iterator[np.ndarray]:
    """Without an area, every line must be measured. Points and polygons need reading only where there are zones."""
    crs = crs_of(layer.extent)
    bounds = layer.extent.total_bounds
    if ground.area is not None:
        if not ground.area_beyond.is_empty:
            yield from layer.shapes(ground.area_from(crs).region(bounds), kept)
    elif layer.dimension in (None, 1) or isinstance(layer, LayerInMemory):
        yield from layer.shapes(None, kept)
    elif ground.zones.beyond.any():
        transform = from_bounds(*shapely.total_bounds(ground.zones.whole), ZONES_SIDE_PX, ZONES_SIDE_PX)
        zones = Grid(ground.zones.crs, transform, (ZONES_SIDE_PX, ZONES_SIDE_PX))
        yield from layer.shapes(Footprint(zones, zones.window, crs).region(bounds), kept)


def _count_beyond(shapes: np.ndarray, crs: str | None, ground: Ground) -> np.ndarray:
    shapes = shapes[features.reach_beyond(shapes, np.full(len(shapes), None), crs, ground)]
    return features.tally_of(np.full(len(shapes), UNOBSERVED), features.places_of(shapes, crs, ground), ground)


def _in_pixels(shapes: np.ndarray, dimension: int, footprint: Footprint) -> np.ndarray:
    """One valid shape of that dimension for each row, or None."""
    parts, rows = footprint.clip(shapes)
    if dimension == 2:
        collapsed = shapely.area(parts) < THINNEST_PX**2
        parts[collapsed] = shapely.buffer(parts[collapsed], THINNEST_PX, quad_segs=1)
    fits = shapely.get_dimensions(parts) == dimension
    parts = parts[fits]
    rows = rows[fits]
    placed = np.full(len(shapes), None)
    placed[rows] = parts
    several = np.bincount(rows)[rows] > 1
    if several.any():
        collect = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)[dimension]
        collect(parts[several], indices=rows[several], out=placed)
        joined = np.unique(rows[several])
        placed[joined] = shapely.make_valid(placed[joined], method="structure", keep_collapsed=False)
    return placed


def _labels(fields: pd.DataFrame, label_field: str | None) -> np.ndarray:
    columns = {str(name).lower(): place for place, name in reversed(list(enumerate(fields.columns)))}
    wanted = [label_field.lower()] if label_field and label_field.lower() in columns else LABEL_FIELDS
    labels = np.full(len(fields), "", object)
    for name in wanted:
        if name in columns:
            text = fields.iloc[:, columns[name]].astype("string").fillna("").str.strip()
            labels = np.where(labels == "", text.to_numpy(object), labels)
    return labels
