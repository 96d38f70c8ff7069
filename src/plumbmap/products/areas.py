"""True areas of the extents, in total and by zone."""

from dataclasses import dataclass, field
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
from plumbmap.grid import SAME_PLACE_PX, Grid, Window, apply
from plumbmap.io.placement import parts_in_pixels
from plumbmap.io.vectors import crs_of, geometries, label_of, read_vectors
from plumbmap.io.vectors import field as field_named
from plumbmap.metrics.area_interval import interval
from plumbmap.notices import warn
from plumbmap.scenes.scene import Scene

CODES = EXCLUDED + 1
PERCENTS = 101
AREA_STEP_PX = 64
"""A pixel's true area is computed once for each square of this side."""
AREA_ERROR = 1e-5
"""The share by which one shape's area may differ when it is measured through two projections."""
LOCATOR_REACH = 3
"""In sides of the scene: how far around it a locator map shows the zones."""


@dataclass(frozen=True, eq=False)
class Zones:
    """Named polygons, row for row with their layer."""

    names: list[str]
    area: Area
    """In pixels, cut off somewhere beyond the scene; None for zones far from it."""
    beyond: np.ndarray
    """The square metres of each zone that lie outside the scene, and inside its area if it has one."""
    whole: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """Valid and uncut, in `crs`; None for a row that has no polygon."""
    crs: str | None = None
    surroundings: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """The zones' parts in pixels, true up to LOCATOR_REACH sides of the scene beyond it."""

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
        crs = crs_of(frame)
        whole = _polygons_by_row(*valid_parts(joined_at_seam(geometries(frame), x_period(crs))), len(frame))
        beyond = _beyond(whole, crs, shapes, scene.grid) if scene.area is None else _in_area_beyond(frame, label, scene)
        surroundings, _ = parts_in_pixels(frame, label, scene, LOCATOR_REACH * max(scene.grid.shape))
        return cls(_names(frame, name_field), Area(shapes), beyond, shapely.force_2d(whole), crs, surroundings)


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
    names = field_named(frame, name_field).astype("string").fillna("") if name_field else [""] * len(frame)
    return [name or f"zone {number}" for number, name in enumerate(names, 1)]


def _beyond(whole: np.ndarray, crs: str | None, shapes: np.ndarray, grid: Grid) -> np.ndarray:
    """Each zone's whole area less its area on the grid. The first is measured without the grid's projection."""
    # An island far from the scene leaves no trace in the clipped zone.
    reaching = ~shapely.covers(grid.window.box, shapes) | (shapely.get_num_geometries(whole) > 1)
    whole_areas = np.nan_to_num(true_areas(only(whole, reaching), crs, grid))
    beyond = whole_areas - _areas_of(shapely.intersection(only(shapes, reaching), grid.window.box), grid)
    return np.where(beyond > AREA_ERROR * whole_areas, beyond, 0)


def _in_area_beyond(frame: gpd.GeoDataFrame, label: str, scene: Scene) -> np.ndarray:
    """The part of each zone that was asked for, but that the scene does not reach."""
    rest = area_beyond(scene)
    if rest.is_empty:
        return np.zeros(len(frame))
    reach_px = int(np.abs(rest.bounds).max()) + 1
    shapes = _polygons_by_row(*parts_in_pixels(frame, label, scene, reach_px), len(frame))
    return _areas_of(shapely.intersection(shapes, rest), scene.grid)


def area_beyond(scene: Scene) -> shapely.Geometry:
    """The part of the scene's area that its grid does not reach, in pixels. Empty if it has no area."""
    if scene.area is None:
        return shapely.Polygon()
    parts = shapely.get_parts(shapely.difference(scene.area, scene.grid.window.box))
    # Where the area ends on the grid's edge, rounding leaves slivers.
    return shapely.multipolygons(parts[shapely.area(parts) > SAME_PLACE_PX * shapely.length(parts)])


def _areas_of(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    """Square metres of shapes in pixel coordinates; 0 for None."""
    on_map = shapely.transform(pixels, lambda xy: apply(grid.transform, xy))
    return np.nan_to_num(true_areas(on_map, grid.crs, grid))


def _pixel_areas(grid: Grid, window: Window) -> np.ndarray:
    """Square metres of each pixel of the window."""

    def middles(start: int, length: int) -> np.ndarray:
        edges = np.arange(0, length, AREA_STEP_PX)
        return start + (edges + np.minimum(edges + AREA_STEP_PX, length)) / 2

    points = np.meshgrid(middles(window.col, window.width), middles(window.row, window.height))
    coarse = grid.pixel_area(np.stack(points, axis=-1))
    return coarse.repeat(AREA_STEP_PX, 0)[: window.height].repeat(AREA_STEP_PX, 1)[:, : window.width]


def tally(extent: np.ndarray, percent: np.ndarray, scene: Scene, window: Window, zones: Zones) -> dict[int, np.ndarray]:
    """Square metres by (extent code, percent) for the tile, under key 0, and for each zone in it, from 1."""
    area = _pixel_areas(scene.grid, window)
    if scene.area is not None:
        area[~scene.inside(window)] = 0
    code = np.minimum(extent, EXCLUDED).astype(np.int16) * PERCENTS + np.minimum(percent, 100)
    found = {0: np.bincount(code.ravel(), area.ravel(), CODES * PERCENTS)}
    for zone in zones.area.tree.query(window.box, "intersects"):
        inside = burn([zones.area.shapes[zone]], window)
        found[zone + 1] = np.bincount(code[inside], area[inside], CODES * PERCENTS)
    return found


def table(totals: np.ndarray, scene: Scene, zones: Zones, error: float | None) -> list[dict[str, Any]]:
    """One row for the scene and one for each zone. What lies of a zone or of the area beyond it is unobserved."""
    grid = scene.grid
    by_code = totals.reshape(-1, CODES, PERCENTS)
    area = by_code.sum(2)
    area[1:, EXCLUDED] += zones.beyond
    if scene.area is not None:
        area[0, EXCLUDED] += _areas_of(np.array([area_beyond(scene)]), grid)[0]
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
