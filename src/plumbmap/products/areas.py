"""True areas of the extents, in total and by zone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.codes import EXCLUDED, LIKELY, NORMAL, POSSIBLE, SURE
from plumbmap.errors import InputError
from plumbmap.geometry.area import Area, burn
from plumbmap.geometry.projection import joined_at_seam, true_areas, x_period
from plumbmap.geometry.shapes import only, valid_parts
from plumbmap.grid import Grid, Window, apply
from plumbmap.io.placement import parts_in_pixels
from plumbmap.io.vectors import crs_of, field, geometries, label_of, read_vectors
from plumbmap.metrics.area_interval import interval
from plumbmap.notices import warn
from plumbmap.scenes.scene import Scene

CODES = EXCLUDED + 1
PERCENTS = 101
AREA_STEP_PX = 32
"""A pixel's true area is computed once for each square of this side."""
AREA_ERROR = 1e-5
"""The share by which one shape's area may differ when it is measured through two projections."""


@dataclass(frozen=True, eq=False)
class Zones:
    """Named polygons, row for row with their layer."""

    names: list[str]
    area: Area
    """In pixels, cut off somewhere beyond the scene; None for zones far from it."""
    beyond: np.ndarray
    """The square metres of each zone that lie outside the scene."""

    @classmethod
    def open(cls, source: Any, name_field: str | None, scene: Scene) -> Zones:
        """The zones of a file or a GeoDataFrame; none for None."""
        if source is None:
            return cls([], Area(np.array([], object)), np.zeros(0))
        frame = read_vectors(source)
        label = label_of(source)
        if not (shapely.get_dimensions(geometries(frame)) == 2).any():
            raise InputError(f"{label} holds no polygon to use as a zone.")
        shapes = _polygons_by_row(*parts_in_pixels(frame, label, scene), len(frame))
        if not shapely.intersects(shapes, scene.grid.window.box).any():
            warn("No zone of %s touches %s.", label, scene.label)
        return cls(_names(frame, name_field), Area(shapes), _beyond(frame, shapes, scene.grid))


def _polygons_by_row(parts: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """One valid shape for each row, or None. Parts that overlap or share an edge are merged."""
    is_polygon = shapely.get_dimensions(parts) == 2
    shapes = np.full(count, None)
    if is_polygon.any():
        shapely.multipolygons(parts[is_polygon], indices=rows[is_polygon], out=shapes)
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def _names(frame: gpd.GeoDataFrame, name_field: str | None) -> list[str]:
    """From the given field, or one called name, or the first that holds text."""
    if name_field is None:
        text_fields = [str(column) for column in frame if pd.api.types.is_string_dtype(frame[column].dropna())]
        called_name = [column for column in text_fields if column.lower() == "name"]
        name_field = next(iter(called_name + text_fields), None)
    names = field(frame, name_field).astype("string").fillna("") if name_field else [""] * len(frame)
    return [name or f"zone {number}" for number, name in enumerate(names, 1)]


def _beyond(frame: gpd.GeoDataFrame, shapes: np.ndarray, grid: Grid) -> np.ndarray:
    """Each zone's whole area less its area on the grid. The first is measured without the grid's projection."""
    reaching = ~shapely.covers(grid.window.box, shapes) | _has_several_parts(frame)
    parts, rows = valid_parts(joined_at_seam(only(geometries(frame), reaching), x_period(crs_of(frame))))
    whole = true_areas(_polygons_by_row(parts, rows, len(frame)), crs_of(frame), grid)
    inside = shapely.intersection(only(shapes, reaching), grid.window.box)
    on_grid = true_areas(shapely.transform(inside, lambda xy: apply(grid.transform, xy)), grid.crs, grid)
    beyond = np.nan_to_num(whole) - np.nan_to_num(on_grid)
    return np.where(beyond > AREA_ERROR * np.nan_to_num(whole), beyond, 0)


def _has_several_parts(frame: gpd.GeoDataFrame) -> np.ndarray:
    """An island far from the scene leaves no trace in the clipped zone."""
    return shapely.get_type_id(geometries(frame)) > shapely.GeometryType.POLYGON


def _pixel_areas(grid: Grid, window: Window) -> np.ndarray:
    """Square metres of each pixel of the window."""

    def middles(start: int, length: int) -> np.ndarray:
        edges = np.arange(0, length, AREA_STEP_PX)
        return start + (edges + np.minimum(edges + AREA_STEP_PX, length)) / 2

    points = np.meshgrid(middles(window.col, window.width), middles(window.row, window.height))
    coarse = grid.pixel_area(np.stack(points, axis=-1))
    return coarse.repeat(AREA_STEP_PX, 0)[: window.height].repeat(AREA_STEP_PX, 1)[:, : window.width]


def tally(extent: np.ndarray, percent: np.ndarray, grid: Grid, window: Window, zones: Zones) -> dict[int, np.ndarray]:
    """Square metres by (extent code, percent) for the tile, under key 0, and for each zone in it, from 1."""
    area = _pixel_areas(grid, window)
    code = np.minimum(extent, EXCLUDED).astype(np.int16) * PERCENTS + np.minimum(percent, 100)
    found = {0: np.bincount(code.ravel(), area.ravel(), CODES * PERCENTS)}
    for zone in zones.area.tree.query(window.box, "intersects"):
        inside = burn([zones.area.shapes[zone]], window)
        found[zone + 1] = np.bincount(code[inside], area[inside], CODES * PERCENTS)
    return found


def table(totals: np.ndarray, grid: Grid, zones: Zones, error: float | None) -> list[dict[str, Any]]:
    """One row for the scene and one for each zone. What lies of a zone beyond the scene is unobserved."""
    by_code = totals.reshape(-1, CODES, PERCENTS)
    area = by_code.sum(2)
    area[1:, EXCLUDED] += zones.beyond
    columns = {
        "minimum": area[:, SURE],
        "best": area[:, LIKELY : SURE + 1].sum(1),
        "maximum": area[:, POSSIBLE : SURE + 1].sum(1),
        "unobserved": area[:, EXCLUDED],
        "normal_water": area[:, NORMAL],
        "total": area.sum(1),
    }
    if error is not None:
        _, low, high = interval(by_code[:, : SURE + 1].sum(1), np.arange(PERCENTS) / 100, error)
        columns["low90"] = np.clip(low, columns["minimum"], columns["best"])
        columns["high90"] = np.clip(high, columns["best"], columns["maximum"])
    unit = "km2" if grid.crs else "px"
    scale = 1e6 if grid.crs else 1
    return [
        {"zone": name} | {f"{column}_{unit}": round(float(values[i] / scale), 6) for column, values in columns.items()}
        for i, name in enumerate(["total", *zones.names])
    ]
