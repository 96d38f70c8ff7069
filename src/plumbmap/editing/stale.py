"""Finding the user's fields that measure the old shapes."""

import re
from collections.abc import Callable

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.geometry.projection import metres_per_unit
from plumbmap.geometry.shapes import runs
from plumbmap.grid import Grid, reproject
from plumbmap.io.vectors import crs_of, geometries
from plumbmap.notices import warn

NAMED = {
    "length": re.compile(r"leng|(?<![a-z])len(?![a-z])|perim|stlen", re.IGNORECASE),
    "area": re.compile(r"shape\W?_?(st)?area|(?<![a-z])(area|acres|hectares)(?![a-z])", re.IGNORECASE),
}
SPREAD = 0.02
"""Most rows of a field that holds a measure, in whatever unit, are this near to one multiple of it."""
MOST = 0.8
FEWEST_VALUES = 4
"""With fewer different values a field could be in proportion by chance, so its name must say what it is."""
CHANGE = 1e-6
"""A measure that changed by a smaller share is float error."""
SAME_PLACE_M = 0.5
ROWS_AT_ONCE = 20_000


def stale_fields(before: gpd.GeoDataFrame, after: np.ndarray, grid: Grid) -> list[str]:
    """Warn of the fields that hold a length, an area or a coordinate which the move to ``after`` has changed."""
    crs = crs_of(before)
    old = geometries(before)
    measured = {}
    for name, measure in {"length": shapely.length, "area": shapely.area}.items():
        was, now = (_on_grid(measure, shapes, crs, grid) for shapes in (old, after))
        if not np.allclose(was, now, rtol=CHANGE, atol=0, equal_nan=True):
            measured[name] = [was, measure(old)]
    moved = not shapely.equals_exact(old, after, 0)[~shapely.is_missing(old)].all()
    coordinates = _coordinates(old, crs, grid) if moved else []
    stale = []
    for name, column in before.items():
        if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
            continue
        values = column.to_numpy(float, na_value=np.nan)
        is_named = any(NAMED[kind].search(str(name)) for kind in measured) and np.isfinite(values).any()
        is_measure = any(_in_proportion(values, each) for both in measured.values() for each in both)
        is_coordinate = any(np.mean(np.abs(values - axis) < near) >= MOST for axis, near in coordinates)
        if is_named or is_measure or is_coordinate:
            stale.append(str(name))
    if stale:
        warn("These fields still measure the old shapes; calculate them again: %s.", ", ".join(stale))
    return stale


def _on_grid(measure: Callable[..., np.ndarray], shapes: np.ndarray, crs: str | None, grid: Grid) -> np.ndarray:
    """The measure of each shape in the grid's pixels."""
    parts = (shapes[run] for run in runs(len(shapes), ROWS_AT_ONCE))
    return np.concatenate([measure(shapely.transform(part, lambda xy: grid.to_pixels(xy, crs))) for part in parts])


def _in_proportion(values: np.ndarray, measure: np.ndarray) -> bool:
    known = (values > 0) & (measure > 0)
    if len(np.unique(values[known])) < FEWEST_VALUES:
        return False
    ratio = values[known] / measure[known]
    is_varied = np.mean(np.abs(measure[known] / np.median(measure[known]) - 1) < SPREAD) < MOST
    return bool(is_varied and np.mean(np.abs(ratio / np.median(ratio) - 1) < SPREAD) >= MOST)


def _coordinates(shapes: np.ndarray, crs: str | None, grid: Grid) -> list[tuple[np.ndarray, float]]:
    """The centres' x, y, longitude and latitude, each with the distance within which a value is the same."""
    centres = shapely.bounds(shapely.centroid(shapes))[:, :2]
    systems = [crs, "EPSG:4326"] if grid.on_earth else [crs]
    return [(axis, SAME_PLACE_M / metres_per_unit(to)) for to in systems for axis in reproject(centres, crs, to).T]
